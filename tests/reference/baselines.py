"""MART and Transformer-XL for one video: one joint sequence a step, read afresh for every word."""

import math
from functools import cache

import torch
from torch.nn.functional import gelu

from tests.reference.svpc import BOS, PlainCaptioner, sinusoid


class PlainBaseline(PlainCaptioner):
    def sequence(self, step, ids):
        """Inputs, their positions, and who sees whom."""
        features, kinds, positions = self.clip("features", step)
        start = self.config.max_frames + 2
        positions = positions + list(range(start, start + len(ids)))
        x = self.embed("embedding", [min(kind, 3) for kind in kinds] + ids)
        x = x + torch.cat([features, features[:1].expand(len(ids), -1)])
        x = x + self.w["types.weight"][[max(1, kind - 2) for kind in kinds] + [0] * len(ids)]
        if self.absolute:
            x = x + self.positions(positions)
        if self.copies:
            x = torch.cat([self.raw_states() + self.w["types.weight"][-1], x])
            positions = list(range(-len(self.names), 0)) + positions
        context = len(x) - len(ids)
        visible = torch.tensor([[j < context or j <= i for j in range(len(x))] for i in range(len(x))])
        return self.norm("norm", x), positions, visible

    def read(self, step, ids, memory):
        x, memory = self.layers(*self.sequence(step, ids), memory)
        return self.probabilities(x[-len(ids) :], self.raw_states()), memory

    def loss(self):
        total, memory = 0, None
        for step in self.video.steps:
            ids = self.sentence(step)
            p, memory = self.read(step, ids, memory)
            total = total + self.sentence_loss(p, ids, skip_last=False)
        return total

    @torch.no_grad()
    def captions(self, beam=None):
        sentences, memory = [], None
        for step in self.video.steps:
            ids = self.decode(lambda ids, s=step, m=memory: self.read(s, ids, m)[0], beam)
            sentences.append(self.text(ids))
            _, memory = self.read(step, [BOS, *ids], memory)
        return sentences


class PlainMart(PlainBaseline):
    absolute = True

    def layers(self, x, positions, visible, memory):
        updated = []
        with_memory = torch.cat([torch.ones(len(x), 1, dtype=torch.bool), visible], 1)
        for depth in range(self.config.layers):
            name = f"stack.layers.{depth}"
            b = self.residual(name + ".attended", x, self.attend(name + ".own", x, x, visible))
            inner = gelu(self.lin(name + ".hidden", b))
            if memory is None:
                clip = inner[[0 <= position < self.config.max_frames + 2 for position in positions]]
                first = self.lin(name + ".cell.first", clip.mean(0) + self.w[name + ".cell.first_bias"])
                mem = self.norm(name + ".cell.first_norm", first)[None]
            else:
                mem = memory[depth]
            recalled = self.attend(name + ".recall", inner, torch.cat([mem, inner]), with_memory)
            x = self.residual(name + ".output", b, self.lin(name + ".recalled", recalled))
            u = self.attend(name + ".cell.attention", mem, inner)
            c, z = (self.lin(name + ".cell.from_memory", mem) + self.lin(name + ".cell.from_step", u)).chunk(2, 1)
            updated.append((1 - z.sigmoid()) * c.tanh() + z.sigmoid() * mem)
        return x, updated


@cache
def relative(distance, width):
    interleaved = sinusoid(distance, width)
    return torch.cat([interleaved[0::2], interleaved[1::2]])


class PlainXl(PlainBaseline):
    absolute = False

    def layers(self, x, positions, visible, memory):
        heads = self.config.heads
        before, before_positions = memory or ([x[:0]] * self.config.layers, [])
        length = len(self.names) + self.config.max_frames + 2 + self.config.max_words + 2
        key_positions = [position - length for position in before_positions] + positions
        distances = torch.stack([relative(i - j, self.width) for i in positions for j in key_positions])
        visible = torch.cat([torch.ones(len(x), len(before_positions), dtype=torch.bool), visible], 1)
        u, v = self.w["stack.query_biases"]
        inputs = []
        for depth in range(self.config.layers):
            name = f"stack.layers.{depth}"
            inputs.append(x.detach())
            both = torch.cat([before[depth], x])
            q = self.lin(name + ".attention.query", x).view(len(x), 1, heads, -1)
            k = self.lin(name + ".attention.key", both).view(1, len(both), heads, -1)
            values = self.lin(name + ".attention.value", both).view(1, len(both), heads, -1)
            r = self.lin(name + ".distance", distances).view(len(x), len(both), heads, -1)
            scores = ((q + u) * k + (q + v) * r).sum(3) / math.sqrt(q.shape[3])
            weights = (scores - 10000 * ~visible[..., None]).softmax(1)
            attended = self.lin(name + ".attended", (weights[..., None] * values).sum(1).flatten(1))
            b = self.norm(name + ".attended_norm", x + attended, 1e-5)
            fed = self.lin(name + ".output", self.lin(name + ".hidden", b).relu())
            x = self.norm(name + ".output_norm", b + fed, 1e-5)
        return x, (inputs, positions)
