"""SVPC for one video, formula by formula: no padding, no cache, and none of the product's model code."""

import itertools
import math

import torch
from torch.nn.functional import binary_cross_entropy, gelu, layer_norm

from raycipe_models.text.tokens import tokenize

BOS, EOS, UNK = 4, 5, 6


def sinusoid(position, width):
    angles = [position / 10000 ** (2 * (i // 2) / width) for i in range(width)]
    # The product keeps its table in float32.
    return torch.tensor([math.cos(a) if i % 2 else math.sin(a) for i, a in enumerate(angles)]).double()


def plain_search(next_logs, beam, max_tokens):
    """`next_logs(ids)` scores every word after `ids`."""
    hypotheses = [(0.0, [])]
    for _ in range(max_tokens):
        offers = []
        for score, ids in hypotheses:
            if ids[-1:] == [EOS]:
                offers.append((score, ids))
                continue
            logs = enumerate(next_logs(ids).tolist())
            offers += [(score + log, [*ids, word]) for word, log in logs if word == EOS or word > UNK]
        hypotheses = sorted(offers, key=lambda offer: -offer[0])[:beam]
    return max(hypotheses, key=lambda offer: offer[0] / len(offer[1]))[1]


def plain_greedy(next_logs, max_tokens):
    ids = []
    while len(ids) < max_tokens and EOS not in ids:
        logs = next_logs(ids)
        ids.append(max([EOS, *range(UNK + 1, len(logs))], key=logs.__getitem__))
    return ids


class PlainCaptioner:
    """Reads the weights of `task` by name, so that gradients reach them."""

    def __init__(self, task, video):
        self.w = dict(task.named_parameters())
        self.config, self.video, self.width = task.config, video, task.config.width
        self.stream_widths = [task.assets.streams[name].width for name in task.config.streams]
        self.known, self.verbs = task.assets.words, task.assets.verbs
        self.copies = "head.copier.gate.bias" in self.w and bool(video.ingredients)
        self.names = [tokenize(name.lower()) for name in video.ingredients] if self.copies else []
        self.words = list(dict.fromkeys([*self.known, *itertools.chain(*self.names)]))

    def lin(self, name, x):
        return x @ self.w[name + ".weight"].T + self.w.get(name + ".bias", 0)

    def norm(self, name, x, eps=1e-12):
        return layer_norm(x, x.shape[-1:], self.w[name + ".weight"], self.w[name + ".bias"], eps)

    def project(self, name, x):
        return self.norm(name + ".out_norm", self.lin(name + ".linear", self.norm(name + ".in_norm", x)).relu())

    def residual(self, name, x, update):
        return self.norm(name + ".norm", x + self.lin(name + ".linear", update))

    def attend(self, name, x, y, visible=None):
        heads = []
        parts = (self.lin(f"{name}.{part}", z) for part, z in [("query", x), ("key", y), ("value", y)])
        for q, k, v in zip(*(part.chunk(self.config.heads, 1) for part in parts), strict=True):
            scores = q @ k.T / math.sqrt(q.shape[1])
            heads.append((scores if visible is None else scores - 10000 * ~visible).softmax(1) @ v)
        return torch.cat(heads, 1)

    def positions(self, indices):
        return torch.stack([sinusoid(i, self.width) for i in indices])

    def embed(self, name, ids):
        ids = [i if i < len(self.known) else UNK for i in ids]
        return self.project(name + ".projection", self.w[name + ".table.weight"][ids])

    def ids(self, tokens):
        return [self.words.index(t.lower()) if t.lower() in self.words else UNK for t in tokens]

    def sentence(self, step):
        return [BOS, *self.ids(step.tokens[: self.config.max_words]), EOS]

    def raw_states(self):
        if not self.copies:
            return None
        means = torch.stack([self.embed("materials", self.ids(name)).mean(0) for name in self.names])
        return means + self.positions(range(len(means)))

    def clip(self, name, step):
        """The projected features of [CLS], every stream and [SEP], with their kinds and positions."""
        blank = self.project(f"{name}.0", torch.zeros(self.stream_widths[0]).double())
        items, limit = [(blank, 1, 0)], self.config.max_frames
        for number, stream in enumerate(self.config.streams):
            rows = list(step.streams.get(stream, []))
            if len(rows) > limit:
                rows = [rows[math.floor(i * (len(rows) - 1) / (limit - 1))] for i in range(limit)]
            for index, row in enumerate(rows):
                items.append((self.project(f"{name}.{number}", torch.tensor(row).double()), 3 + number, index + 1))
        items.append((blank, 2, max(position for *_, position in items) + 1))
        features, kinds, positions = zip(*items, strict=True)
        return torch.stack(features), list(kinds), list(positions)

    def probabilities(self, o, keys):
        generated = self.lin("head.words", self.norm("head.norm", gelu(self.lin("head.hidden", o)))).softmax(1)
        if keys is None:
            return generated
        shares = [[name.count(word) / len(name) for word in self.words] for name in self.names]
        beta = (o @ self.lin("head.copier.key", keys).T).softmax(1)
        gate = self.lin("head.copier.gate", torch.cat([o, beta @ keys], 1)).sigmoid()
        generated = torch.cat([generated, torch.zeros(len(o), len(self.words) - len(self.known))], 1)
        return gate * generated + (1 - gate) * beta @ torch.tensor(shares).double()

    def sentence_loss(self, p, sentence, skip_last):
        total = 0
        for row, target in zip(p[:-1], sentence[1:], strict=True):
            q = torch.full_like(row, 0.1 / (len(row) - 1))
            if skip_last:
                q[-1] = 0
            q[target] = 0.9
            total = total + (q.xlogy(q) - q * (row + 1e-12).log()).sum()
        return total

    def decode(self, next_probabilities, beam):
        """`beam` is None for greedy decoding."""

        def next_logs(ids):
            logs = (next_probabilities([BOS, *ids])[-1] + 1e-12).log()
            for word in range(len(self.known), len(logs)):
                if logs[word] in logs[len(self.known) : word]:  # of tied unknown words, the first stays
                    logs[word] = -math.inf
            return logs

        limit = self.config.max_words + 1
        return plain_greedy(next_logs, limit) if beam is None else plain_search(next_logs, beam, limit)

    def text(self, ids):
        return " ".join(word for word, _ in itertools.groupby(self.words[i] for i in ids if i != EOS))


class PlainSvpc(PlainCaptioner):
    def encoder_layer(self, name, x):
        b = self.residual(name + ".attended", x, self.attend(name + ".attention", x, x))
        return self.residual(name + ".output", b, gelu(self.lin(name + ".hidden", b)))

    def step_vectors(self):
        clips = []
        for step in self.video.steps:
            features, kinds, positions = self.clip("clips.features", step)
            x = features + self.positions(positions) + self.w["clips.kinds.weight"][kinds]
            for depth in range(self.config.layers - 1):
                x = self.encoder_layer(f"clips.layers.{depth}", x)
            clips.append(self.encoder_layer("clips.last", x)[0])
        x = torch.stack(clips) + self.positions(range(len(clips)))
        for depth in range(self.config.layers):
            x = self.encoder_layer(f"steps.layers.{depth}", x)
        return x

    def simulate(self, name, vectors, e):
        """For each step: w, f, s, the selected material and the new states."""
        results, previous = [], 0
        for h in vectors:
            w = self.lin(name + ".action_selector", self.lin(name + ".action_hidden", h).relu()).sigmoid()
            f = w / w.sum() @ self.w[name + ".actions.weight"]
            if e is None:
                results.append((w, f, None, None, None))
                continue
            r = self.lin(name + ".hidden", h).relu()
            s = (e @ self.lin(name + ".query", torch.cat([r, w]))).sigmoid()
            k = self.lin(name + ".choice", r).softmax(0)
            a = k[0] * s + k[1] * previous
            selected = a / a.sum() @ e
            proposal = (self.lin(name + ".strength", f) * selected).relu()
            e = a[:, None] * proposal + (1 - a[:, None]) * e
            previous = s
            results.append((w, f, s, selected, e))
        return results

    def encode(self):
        """Each step's memory and copy keys, and the simulation."""
        vectors, raw = self.step_vectors(), self.raw_states()
        if self.config.variant in ("v", "vi"):
            return [(torch.stack([h] if raw is None else [h, raw.mean(0)]), raw) for h in vectors], None
        simulation, memories = self.simulate("simulator", vectors, raw), []
        for h, (_, f, _, selected, e) in zip(vectors, simulation, strict=True):
            material = [] if e is None else [self.lin("material_slot", selected).relu()]
            memories.append((torch.stack([h, *material, self.lin("action_slot", f).relu()]), e))
        return memories, simulation

    def read(self, ids, memory, keys):
        x = self.embed("decoder.embedding", ids) + self.positions(range(len(ids)))
        causal = torch.ones(len(ids), len(ids), dtype=torch.bool).tril()
        for depth in range(self.config.layers):
            name = f"decoder.layers.{depth}"
            x = self.norm(name + ".own_norm", x + self.attend(name + ".own", x, x, causal))
            x = self.norm(name + ".cross_norm", x + self.attend(name + ".cross", x, memory))
            x = self.residual(name + ".output", x, x)
        return self.probabilities(x, keys)

    def lstm(self, name, inputs):
        h = c = torch.zeros(self.width).double()
        outputs = []
        for x in inputs:
            gates = self.w[name + ".weight_ih_l0"] @ x + self.w[name + ".bias_ih_l0"]
            i, f, g, o = (gates + self.w[name + ".weight_hh_l0"] @ h + self.w[name + ".bias_hh_l0"]).chunk(4)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            outputs.append(h)
        return torch.stack(outputs)

    def simulation_loss(self, simulation):
        """The toy sentences use their verbs uninflected."""
        total = 0
        for step, (w, _, s, _, _) in zip(self.video.steps, simulation, strict=True):
            sentence = step.sentence.lower()
            if s is not None:
                used = torch.tensor([name.lower() in sentence for name in self.video.ingredients]).double()
                total = total + binary_cross_entropy(s, used, reduction="sum")
            if any(done := [verb in sentence.split() for verb in self.verbs]):
                for p, positive in zip(w, done, strict=True):
                    u = (p - 0.05).clamp(min=0)
                    total = total - ((1 - p) * p.clamp(min=1e-8).log() if positive else u**4 * (1 - u).log())
        return total

    def loss(self, noise):
        """`noise` yields one row of Gumbel noise for each input token."""
        memories, simulation = self.encode()
        total, sentences = 0, []
        for step, (memory, keys) in zip(self.video.steps, memories, strict=True):
            ids = self.sentence(step)
            p = self.read(ids, memory, keys)
            total = total + self.sentence_loss(p, ids, skip_last=True)
            if self.config.variant == "vivt":
                gumbel = torch.stack([next(noise)[: p.shape[1]] for _ in ids])
                soft = (((p + 1e-12).log() + gumbel) / self.config.temperature).softmax(1)
                z = torch.eye(p.shape[1])[soft.argmax(1)] - soft.detach() + soft
                sentences.append((z[:, : len(self.known)] @ self.w["decoder.embedding.table.weight"]).mean(0))
        if simulation:
            total = total + self.simulation_loss(simulation)
        if sentences:
            back = self.lstm("resimulator.backwards", sentences[::-1]).flip(0)
            vectors = self.lstm("resimulator.forwards", sentences) + back
            again = self.simulate("resimulator.simulator", vectors, self.raw_states())
            total = total + self.config.lambda_ * self.simulation_loss(again)
        return total

    @torch.no_grad()
    def captions(self, beam=None):
        memories, _ = self.encode()
        return [self.text(self.decode(lambda ids, m=m: self.read(ids, *m), beam)) for m in memories]
