"""Writing sentences: a beam search, and draws that depend on their own seed and not on the rest of the batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from raycipe_models.lm.writers import Writer

_DRAWN_FROM = 64
"""Draws come from this many of the likeliest tokens. Sorting a whole vocabulary would cost as much as the model."""


@dataclass(frozen=True)
class Hypothesis:
    owner: int
    """The prompt that it answers, or the draw that it is."""
    tokens: tuple[int, ...] = ()
    log_probability: float = 0.0
    score: float = 0.0
    """What a beam search ranks it by."""


@dataclass(frozen=True)
class Rules:
    end: int
    max_tokens: int
    no_repeat: int
    """No run of so many tokens comes twice in a sentence; 0 allows any."""

    def log_probabilities(self, logits: Tensor, live: Sequence[Hypothesis]) -> Tensor:
        """With what may not come next ruled out."""
        scores = logits.float().log_softmax(1)
        banned = [(row, token) for row, each in enumerate(live) for token in self._banned(each.tokens)]
        if banned:
            rows, tokens = map(list, zip(*banned, strict=True))
            scores[rows, tokens] = -torch.inf
        return scores

    def _banned(self, tokens: tuple[int, ...]) -> list[int]:
        if not tokens:
            return [self.end]
        size = self.no_repeat - 1
        starts = range(len(tokens) - size) if self.no_repeat else ()
        return [tokens[at + size] for at in starts if tokens[at : at + size] == tokens[len(tokens) - size :]]

    def is_over(self, hypothesis: Hypothesis) -> bool:
        return hypothesis.tokens[-1] == self.end or len(hypothesis.tokens) > self.max_tokens


def _extended(earlier: Hypothesis, token: int, log_probability: float, bonus: float = 0) -> Hypothesis:
    tokens, score = (*earlier.tokens, token), earlier.score + log_probability + bonus
    return Hypothesis(earlier.owner, tokens, earlier.log_probability + log_probability, score)


def _go_on(writer: Writer, chosen: Sequence[tuple[int, Hypothesis]]) -> list[Hypothesis]:
    if chosen:
        writer.keep([row for row, _ in chosen])
        writer.advance([hypothesis.tokens[-1] for _, hypothesis in chosen])
    return [hypothesis for _, hypothesis in chosen]


def beam_search(writer: Writer, rules: Rules, beam: int, token_bonus: float) -> list[list[Hypothesis]]:
    """Each prompt's finished sentences, the best first."""
    finished: list[list[Hypothesis]] = [[] for _ in writer.logits]
    live = [Hypothesis(prompt) for prompt in range(len(finished))]
    while live:
        top = rules.log_probabilities(writer.logits, live).topk(min(beam + 1, writer.logits.shape[1]))
        offers: dict[int, list[tuple[int, Hypothesis]]] = {}
        for row, (tokens, values) in enumerate(zip(top.indices.tolist(), top.values.tolist(), strict=True)):
            offers.setdefault(live[row].owner, []).extend(
                (row, _extended(live[row], token, value, token_bonus * (token != rules.end)))
                for token, value in zip(tokens, values, strict=True)
            )
        chosen = []
        for prompt, own in offers.items():
            kept = sorted(own, key=lambda offer: -offer[1].score)[:beam]
            finished[prompt] += [hypothesis for _, hypothesis in kept if rules.is_over(hypothesis)]
            # A hypothesis is dropped once it trails the best finished one by more than two tokens' bonus.
            least = max((each.score for each in finished[prompt]), default=-np.inf) - 2 * max(token_bonus, 0)
            chosen += [offer for offer in kept if not rules.is_over(offer[1]) and offer[1].score >= least]
        live = _go_on(writer, chosen)
    return [sorted(own, key=lambda each: -each.score) for own in finished]


def draw(writer: Writer, rules: Rules, seeds: Sequence[int], top_p: float, temperature: float) -> list[Hypothesis]:
    """One sentence a row, from the nucleus `top_p`."""
    uniforms: list[Callable[[], float]] = [np.random.default_rng(seed).random for seed in seeds]
    done: dict[int, Hypothesis] = {}
    live = [Hypothesis(row) for row in range(len(seeds))]
    while live:
        top = rules.log_probabilities(writer.logits, live).topk(min(_DRAWN_FROM, writer.logits.shape[1]))
        values, tokens = top.values.cpu(), top.indices.cpu()
        shares = (values / temperature).softmax(1)
        totals = (shares * (shares.cumsum(1) - shares < top_p)).cumsum(1)
        marks = torch.tensor([uniforms[each.owner]() for each in live])[:, None] * totals[:, -1:]
        places = (totals < marks).sum(1).tolist()
        grown = [_extended(live[row], int(tokens[row, at]), float(values[row, at])) for row, at in enumerate(places)]
        done |= {each.owner: each for each in grown if rules.is_over(each)}
        live = _go_on(writer, [(row, each) for row, each in enumerate(grown) if each.owner not in done])
    return [done[row] for row in range(len(seeds))]
