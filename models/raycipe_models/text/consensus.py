"""Choosing among drawn sentences without the answer: the draws themselves stand in for it."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

_ORDERS = (1, 2, 3)
_RECALL_WEIGHT = 0.7
"""Plain F1 would favour the shortest sentences, which agree with everything a little."""


def by_consensus(draws: Sequence[str], k: int, is_unfit: Callable[[str], bool] = lambda _: False) -> list[str]:
    """Up to `k` that differ in their words, the unfit ones last.

    The first is the most like all draws (minimum Bayes risk). Each later one adds most to the likeness of a draw to
    its nearest choice, so that together they cover what the model expects instead of varying one sentence.
    """
    spellings: dict[tuple[str, ...], str] = {}
    counts: Counter[tuple[str, ...]] = Counter()
    for draw in draws:
        if words := content_words(draw):
            spellings.setdefault(words, draw)
            counts[words] += 1
    if not counts:
        return []
    sentences, likeness = list(spellings.values()), _likeness(list(counts))
    shares = np.array(list(counts.values())) / counts.total()
    handicap = np.array([float(is_unfit(sentence)) for sentence in sentences]) * 2
    covered, chosen = np.zeros(len(sentences)), []
    for _ in range(min(k, len(sentences))):
        best = int(np.argmax(np.maximum(likeness, covered) @ shares - handicap))
        chosen.append(sentences[best])
        covered, handicap[best] = np.maximum(covered, likeness[best]), np.inf
    return chosen


def content_words(sentence: str) -> tuple[str, ...]:
    return tuple(word for word in sentence.lower().replace("_", " ").split() if any(map(str.isalnum, word)))


def _likeness(sentences: Sequence[tuple[str, ...]]) -> np.ndarray:
    """`[candidate, stand-in]` F-scores of their sets of n-grams, averaged over n."""
    total = np.zeros((len(sentences), len(sentences)))
    for n in _ORDERS:
        ids: dict[tuple[str, ...], int] = {}
        own = [[ids.setdefault(s[i : i + n], len(ids)) for i in range(len(s) - n + 1)] for s in sentences]
        has = np.zeros((len(sentences), len(ids)), np.float32)
        for row, columns in zip(has, own, strict=True):
            row[columns] = 1
        sizes = has.sum(1)
        total += has @ has.T / np.maximum((1 - _RECALL_WEIGHT) * sizes[:, None] + _RECALL_WEIGHT * sizes, 1)
    return total / len(_ORDERS)
