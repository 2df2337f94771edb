"""Shuffles in which any stretch of rows is about as much work as any other, so that workers seldom wait."""

import math
from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

EvenOrder = Literal["balanced", "stratified"]
"""Runs record these names, and resume only if a name always gives the same order."""

_LENGTH_CLASSES = 64
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def word_counts(records: pa.Table) -> np.ndarray:
    tokens = records["tokens"].combine_chunks()
    of_steps = pc.list_value_length(tokens.flatten()).to_numpy()
    return np.bincount(pc.list_parent_indices(tokens).to_numpy(), of_steps, len(records))


def balanced_order(lengths: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Shuffled long rows and shuffled short ones, merged so that the long ones' excess is always being made up for."""
    shuffled = generator.permutation(len(lengths))
    excess = lengths[shuffled] * len(lengths) - lengths.sum()  # whole numbers, so no machine rounds them its own way
    due = np.zeros(len(lengths))
    for side in excess > 0, excess <= 0:
        distance = np.abs(excess[side])
        due[side] = distance.cumsum() - distance / 2
    return shuffled[due.argsort(kind="stable")]


def stratified_order(lengths: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """For runs stored in format 1. Workers wait about twice as long as in the balanced order.

    Multiples of the golden ratio, modulo 1, spread evenly however many are taken. They choose each place's class of
    length, and chance chooses the row within the class.
    """
    count = len(lengths)
    by_length = np.lexsort((generator.random(count), lengths))
    by_class = by_length[np.lexsort((generator.random(count), np.arange(count) * _LENGTH_CLASSES // count))]
    spread = (generator.random() + np.arange(count) * _GOLDEN_RATIO) % 1
    return by_class[spread.argsort().argsort()]


EVEN_ORDERS: Mapping[EvenOrder, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "balanced": balanced_order,
    "stratified": stratified_order,
}
