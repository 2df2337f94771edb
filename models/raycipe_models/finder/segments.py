"""A semi-Markov model of a video's steps. Arrays of spans are `[..., first slot, slots - 1]`.

A way to cut a video is as likely as the exponential of its steps' summed scores. Slots between steps score 0.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

IMPOSSIBLE = -1e4
_THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
_SOFTNESS = 0.04
"""How gradually an overlap passes a threshold. It is soft because true steps do not end on the edges of slots."""


def log_totals(scores: Tensor) -> Tensor:
    """`[videos, slots + 1]`: over all ways to cut what lies before each edge."""
    return _accumulated(_by_last_slot(scores))


def step_chances(scores: Tensor) -> Tensor:
    """Each span's probability of being a step."""
    longest = scores.shape[2]
    before, after = log_totals(scores), _accumulated(scores.flip(1)).flip(1)
    following = functional.pad(after[:, 1:], (0, longest - 1), value=IMPOSSIBLE).unfold(1, longest, 1)
    return (before[:, :-1, None] + scores + following - before[:, -1:, None]).exp()


def overlap_chances(chances: Tensor) -> Tensor:
    """Each span's chance of passing a threshold of overlap with some step, averaged over the usual thresholds."""
    longest = chances.shape[2]
    expected = functional.conv1d(chances.transpose(1, 2), _passes(longest).to(chances), padding=longest - 1)
    return expected.unflatten(1, (len(_THRESHOLDS), longest)).clamp(0, 1).mean(1).transpose(1, 2)


def best_spans(values: np.ndarray) -> list[tuple[int, int]]:
    """The spans of largest total value that do not overlap, as `(first, stop)`."""
    slots, longest = values.shape
    totals, taken = np.zeros(slots + 1), np.zeros(slots + 1, int)
    for stop in range(1, slots + 1):
        lengths = np.arange(1, min(longest, stop) + 1)
        offers = np.append(totals[stop - 1], totals[stop - lengths] + values[stop - lengths, lengths - 1])
        totals[stop], taken[stop] = offers.max(), offers.argmax()
    spans, stop = [], slots
    while stop:
        if length := int(taken[stop]):
            spans.append((stop - length, stop))
        stop -= length or 1
    return spans[::-1]


def _by_last_slot(scores: Tensor) -> Tensor:
    slots, longest = scores.shape[1:]
    first = torch.arange(slots, device=scores.device)[:, None] - torch.arange(longest, device=scores.device)
    return scores.gather(1, first.clamp(min=0).expand_as(scores)).masked_fill(first < 0, IMPOSSIBLE)


def _accumulated(ending: Tensor) -> Tensor:
    # A single slot is a step or a gap.
    ending = torch.cat([functional.softplus(ending[..., :1]), ending[..., 1:]], 2)
    latest = torch.zeros_like(ending[:, 0])
    totals = [latest[:, :1]]
    for own in ending.unbind(1):
        totals.append((latest + own).logsumexp(1, keepdim=True))
        latest = torch.cat([totals[-1], latest[:, :-1]], 1)
    return torch.cat(totals, 1)


@cache
def _passes(longest: int) -> Tensor:
    """`[threshold and length of a span, length of a step, how much later the step starts]`."""
    lengths, start = np.arange(1, longest + 1), np.arange(1 - longest, longest)
    own, other = lengths[:, None, None], lengths[:, None]
    shared = (np.minimum(own, start + other) - np.maximum(start, 0)).clip(0)
    margins = np.concatenate([shared / (own + other - shared) - threshold for threshold in _THRESHOLDS])
    return torch.from_numpy(margins / _SOFTNESS).sigmoid()
