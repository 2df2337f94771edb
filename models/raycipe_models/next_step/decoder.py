"""The LSTM that writes a sentence from one vector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from raycipe_models.cross_entropy import OutputLayer, sampled_words, summed_cross_entropy
from raycipe_models.layers import Dropout, Linear, Lstm, as_multiplied, likeliest, linear, segment_positions
from raycipe_models.next_step.batch import END, PAD, SEGMENT, START, UNKNOWN, Sentences
from raycipe_models.next_step.config import NextStepConfig
from raycipe_models.next_step.pointer import NEVER, IngredientPointer, Listing, Readers
from raycipe_models.next_step.shortlist import Shortlist
from raycipe_models.next_step.slots import EMPTY

COPY = PAD
"""Padding is never a target, so its row of the output layer is free to mean "take a listed word"."""
_CPU_ROWS_AT_ONCE = 256
"""Few enough for their logits to be read while they are still in the cache."""

Scorer = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Nucleus:
    """Which rows draw their words, and from what. The others take the likeliest."""

    top_p: float
    drawing: Tensor
    """`[rows]`"""
    uniforms: Tensor
    """`[rows, words]` given, so that a row's draws depend on no other."""
    temperature: float = 1.0

    def choose(self, probabilities: Tensor, rows: Tensor, position: int) -> Tensor:
        ranked, words = probabilities.pow(1 / self.temperature).sort(descending=True)
        running = (ranked / ranked.sum(1, keepdim=True)).cumsum(1)
        last = (running < self.top_p).sum(1, keepdim=True).clamp(max=ranked.shape[1] - 1)
        point = (self.uniforms[rows, position] * self.drawing[rows])[:, None] * running.gather(1, last)
        return words.gather(1, (running < point).sum(1, keepdim=True))[:, 0]


def run_packed(lstm: nn.LSTM, inputs: Tensor, per_time: Sequence[int]) -> Tensor:
    # cuDNN's autocast knows only float16, in which these small gradients would vanish.
    with torch.autocast(inputs.device.type, enabled=False):
        return lstm(PackedSequence(inputs.float(), torch.tensor(per_time)))[0].data


class SentenceDecoder(nn.Module):
    def __init__(
        self, words: int, config: NextStepConfig, pointer: IngredientPointer | None = None, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.conditions_every_word = config.condition_every_word
        self.sampled_softmax = config.sampled_softmax
        self.embedding = nn.Embedding(words, config.word_width)
        self.condition = Linear(config.width, config.word_width)
        self.lstm = Lstm(config.word_width, config.decoder_width, config.decoder_layers)
        self.output = Linear(config.decoder_width, words)
        self.pointer = pointer
        self.dropout = Dropout(dropout)

    def embed(self, ids: Tensor) -> Tensor:
        """Of ids that may also stand for empty slots or for listed words outside the vocabulary."""
        return self.embedding(self._known(ids).clamp(min=PAD) if self.pointer else ids)

    def _known(self, ids: Tensor) -> Tensor:
        return ids.masked_fill(ids >= self.embedding.num_embeddings, UNKNOWN)

    def cross_entropies(
        self, vectors: Sequence[Tensor], sentences: Sentences, listing: Listing | None = None
    ) -> list[Tensor]:
        """The summed loss of the same sentences under each `[sentences, width]` conditioning, in one pass."""
        first = self.condition(torch.stack(list(vectors), dim=1))
        hidden = self._packed(first, sentences) if first.is_cuda else self._in_segments(first[None], sentences)
        targets, pointing = sentences.targets, first.new_zeros(len(vectors), dtype=torch.float32)
        if listing is not None:
            hidden, targets, pointing = self._point(hidden, sentences, listing)
        output: nn.Linear | OutputLayer = self.output
        if self.training and self.sampled_softmax:
            output, targets = sampled_words(self.output, targets, self.sampled_softmax)
        ways = zip(self.dropout(hidden).unbind(1), pointing, strict=True)
        return [summed_cross_entropy(way, output, targets) + loss for way, loss in ways]

    def _packed(self, first: Tensor, sentences: Sentences) -> Tensor:
        ways = first.shape[1]
        words = self.dropout(self.embed(sentences.previous_words()[len(first) :]))[:, None].expand(-1, ways, -1)
        if self.conditions_every_word:
            words = words + first.index_select(0, sentences.owner[len(first) :])
        inputs = torch.cat([first.to(words.dtype), words]).flatten(0, 1)
        return run_packed(self.lstm, inputs, [rows * ways for rows in sentences.per_time]).unflatten(0, (-1, ways))

    def _in_segments(self, first: Tensor, sentences: Sentences) -> Tensor:
        """Dense segments take the fused LSTM kernel, which a packed sequence does not on a CPU."""
        ways = first.shape[2]
        outputs, state = [], None
        starts = range(0, SEGMENT * len(sentences.alive), SEGMENT)
        cuts = zip(starts, sentences.alive, strict=True)
        segments = [sentences.inputs[max(0, start - 1) : start + SEGMENT - 1, :rows] for start, rows in cuts]
        # One look-up for all, since each makes a gradient the size of the whole table.
        embedded = self.dropout(self.embed(torch.cat([ids.flatten() for ids in segments])))
        for ids, flat in zip(segments, embedded.split([ids.numel() for ids in segments]), strict=True):
            rows, words = ids.shape[1], flat.unflatten(0, ids.shape)
            inputs = words[:, :, None].expand(-1, -1, ways, -1)
            if self.conditions_every_word:
                inputs = inputs + first[:, :rows]
            if state is None:
                inputs = torch.cat([first.to(inputs.dtype), inputs])
            else:
                state = tuple(part[:, : rows * ways].contiguous() for part in state)
            output, state = self.lstm(inputs.flatten(1, 2), state)
            outputs.append(output.reshape(-1, ways, output.shape[-1]))
        return torch.cat(outputs).index_select(0, sentences.real)

    def _point(self, hidden: Tensor, sentences: Sentences, listing: Listing) -> tuple[Tensor, Tensor, Tensor]:
        """A listed word must be copied: the output layer's target is `COPY`, and the pointer's is its slots."""
        assert self.pointer is not None
        slots, step, time = listing.slots, sentences.steps[sentences.owner], sentences.time[:, None]
        listed = slots.words[listing.recipe[step]]
        matches, never = listed == sentences.targets[:, None], len(sentences.per_time)
        first_time = listed.new_full((len(sentences.steps), listed.shape[1]), never)
        first_time.scatter_reduce_(0, sentences.owner[:, None].expand_as(listed), time.where(matches, never), "amin")
        just_written = listed == sentences.previous_words()[:, None]
        readers = Readers(step, slots.place, slots.most_tokens, first_time[sentences.owner] < time, just_written)
        hidden, logits = self.pointer(hidden, listing, readers)
        copied = matches.any(1)
        losses = logits.logsumexp(-1) - logits.masked_fill(~matches[:, None], NEVER).logsumexp(-1)
        return hidden, self._known(sentences.targets).masked_fill(copied, COPY), (losses * copied[:, None]).sum(0)

    def write(
        self,
        vectors: Tensor,
        max_words: int,
        allow_unknown: bool = True,
        nucleus: Nucleus | None = None,
        lists: tuple[Listing, Tensor] | None = None,
        log_probabilities: Tensor | None = None,
        approximate: bool = False,
    ) -> list[list[int]]:
        """Word ids for each vector. A row leaves the batch when it ends. `lists` has each row's step, in order.

        If `log_probabilities` is given, those of a row's words are added to its entry.
        """
        written = torch.full((len(vectors), max_words), PAD, device=vectors.device)
        rows = torch.arange(len(vectors), device=vectors.device)
        copier = _Copier(self.pointer, *lists) if self.pointer and lists else None
        scorer: Scorer = partial(linear, weight=as_multiplied(self.output.weight), bias=as_multiplied(self.output.bias))
        if approximate and Shortlist.pays(self.output):
            scorer = Shortlist(self.output)
        first = self.condition(vectors)
        _, state = self.lstm(first[None])
        # A trained decoder always opens with <start>, so that position is not scored.
        last = torch.full_like(rows, START)
        for position in range(max_words):
            inputs = self.embed(last) + first[rows] if self.conditions_every_word else self.embed(last)
            output, state = self.lstm(inputs[None], state)
            last = self.next_words(
                as_multiplied(output[0]),
                scorer,
                rows,
                last,
                position,
                allow_unknown,
                nucleus,
                copier,
                log_probabilities,
            )
            going = (last != END).nonzero()[:, 0]
            if len(going) == 0:
                break
            rows, last, state = rows[going], last[going], tuple(part[:, going] for part in state)
            written[rows, position] = last
        return [[word for word in row if word not in (PAD, START)] for row in written.tolist()]

    def next_words(
        self,
        hidden: Tensor,
        output: Scorer,
        rows: Tensor,
        last: Tensor,
        position: int,
        allow_unknown: bool,
        nucleus: Nucleus | None,
        copier: "_Copier | None",
        log_probabilities: Tensor | None,
    ) -> Tensor:
        as_probabilities = bool(copier or nucleus) or log_probabilities is not None

        def choose(scores: Tensor) -> Tensor:
            if not allow_unknown:
                scores[:, UNKNOWN].fill_(0 if as_probabilities else -torch.inf)
            words = nucleus.choose(scores, rows, position) if nucleus else likeliest(scores)
            if log_probabilities is not None:
                log_probabilities[rows] += scores.gather(1, words[:, None])[:, 0].log()
            return words

        if copier:
            return choose(copier.probabilities(hidden, output, rows, last))
        if as_probabilities:
            return choose(output(hidden).float().softmax(-1))
        pieces = hidden.split(_CPU_ROWS_AT_ONCE) if hidden.is_cpu else [hidden]
        return torch.cat([choose(output(piece)) for piece in pieces])


class _Copier:
    """The pointer in decoding, where it has to remember what each row has written."""

    def __init__(self, pointer: IngredientPointer, listing: Listing, steps: Tensor) -> None:
        self.pointer, self.listing, self.steps = pointer, listing, steps
        counts = listing.recipe[steps].bincount()
        recipe, rank = segment_positions(counts)
        self.most = int(counts.max())
        self.place = recipe * self.most + rank
        self.listed = listing.slots.words[recipe]
        self.written = torch.zeros_like(self.listed, dtype=torch.bool)

    def probabilities(self, hidden: Tensor, output: Scorer, rows: Tensor, last: Tensor) -> Tensor:
        """Over the vocabulary and the extra words; not normalised where the list is empty."""
        listed = self.listed[rows]
        just_written = listed == last[:, None]
        self.written[rows] |= just_written
        readers = Readers(self.steps[rows], self.place[rows], self.most, self.written[rows], just_written)
        hidden, logits = self.pointer(hidden[:, None], self.listing, readers)
        words = output(hidden[:, 0]).float().softmax(-1)
        copied = logits[:, 0].softmax(-1) * words[:, COPY, None] * (listed != EMPTY)
        if extra := len(self.listing.slots.extra_words):
            words = nn.functional.pad(words, (0, extra))
        words[:, COPY] = 0
        return words.scatter_add_(1, listed.clamp(min=PAD), copied)
