"""The order of the training data: a pure function of the shards, the seed and the number of workers.

An epoch is one sequence of all rows: the shards in a seeded order, taken a window of several at a time, with each
window's rows shuffled together. Each worker gets one stretch of what is left of that sequence. The shuffles make any
stretch about as much work as any other, so that workers seldom wait.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from raycipe.data.dataset import Piece
from raycipe_models.seeds import derive_seed

EvenOrder = Literal["balanced", "stratified"]
"""Runs record these names, and resume only if a name always gives the same order."""

_LENGTH_CLASSES = 64
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2

WINDOW_SHARDS = 8

Span = tuple[int, int]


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


class Position(BaseModel):
    """Where a run stands in its data. It holds for any number of workers."""

    epoch: int = 0
    left: list[Span] | None = None
    """The parts of this epoch's sequence that are still to be trained on; None for all of it."""


@dataclass(frozen=True)
class Unit:
    """Rows `start:stop` of one shuffled window."""

    pieces: tuple[Piece, ...]
    seed: int
    start: int
    stop: int
    even: bool = False
    even_order: EvenOrder = "balanced"

    def read(self, streams: Sequence[str]) -> pa.Table:
        window = pa.concat_tables(piece.read(streams) for piece in self.pieces)
        generator = np.random.default_rng(self.seed)
        if self.even:
            order = EVEN_ORDERS[self.even_order](word_counts(window), generator)
        else:
            order = generator.permutation(len(window))
        return window.take(order[self.start : self.stop])


def shares(total: int, parts: int) -> list[int]:
    """Sizes as equal as can be, the larger first."""
    return [total // parts + (part < total % parts) for part in range(parts)]


def _cut(spans: Sequence[Span], start: int, stop: int) -> list[Span]:
    """Rows `start:stop` of the spans laid end to end."""
    cut, offset = [], 0
    for first, last in spans:
        low, high = max(first, first + start - offset), min(last, first + stop - offset)
        if low < high:
            cut.append((low, high))
        offset += last - first
    return cut


@dataclass(frozen=True)
class Plan:
    pieces: Sequence[Piece]
    seed: int
    batch_size: int
    workers: int
    even: bool = False
    """Shuffle by `even_order`, and not plainly."""
    even_order: EvenOrder = "balanced"

    @property
    def rows(self) -> int:
        return sum(map(len, self.pieces))

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.rows / self.batch_size)

    def sizes(self, position: Position, steps: int, rank: int) -> Iterator[int]:
        """How many rows this worker trains on in each of the next steps."""
        for stage, taken in self._epochs(position, steps):
            left = self._rows_left(stage)
            for step in range(taken):
                yield shares(min(self.batch_size, left - step * self.batch_size), self.workers)[rank]

    def units(self, position: Position, steps: int, rank: int) -> list[Unit]:
        """What this worker reads for the next steps, in order, and no more."""
        units = []
        for stage, taken in self._epochs(position, steps):
            spans = _cut(self._deal(stage)[rank], 0, self._rows_used(stage, taken)[rank])
            order = np.random.default_rng(derive_seed(self.seed, stage.epoch)).permutation(len(self.pieces))
            windows = [order[first : first + WINDOW_SHARDS] for first in range(0, len(order), WINDOW_SHARDS)]
            offset = 0
            for index, window in enumerate(windows):
                pieces = tuple(self.pieces[shard] for shard in window)
                size, seed = sum(map(len, pieces)), derive_seed(self.seed, stage.epoch, index)
                for first, last in spans:
                    start, stop = max(0, first - offset), min(size, last - offset)
                    if start < stop:
                        units.append(Unit(pieces, seed, start, stop, self.even, self.even_order))
                offset += size
        return units

    def advance(self, position: Position, steps: int) -> Position:
        for stage, taken in self._epochs(position, steps):
            used = self._rows_used(stage, taken)
            dealt = zip(self._deal(stage), used, strict=True)
            left = [span for spans, done in dealt for span in _cut(spans, done, self.rows)]
            position = Position(epoch=stage.epoch, left=left) if left else Position(epoch=stage.epoch + 1)
        return position

    def _epochs(self, position: Position, steps: int) -> Iterator[tuple[Position, int]]:
        """Each epoch that the next steps touch, and how many of them fall in it."""
        while steps > 0:
            taken = min(steps, math.ceil(self._rows_left(position) / self.batch_size))
            yield position, taken
            position, steps = Position(epoch=position.epoch + 1), steps - taken

    def _spans(self, position: Position) -> list[Span]:
        return position.left or [(0, self.rows)]

    def _rows_left(self, position: Position) -> int:
        return sum(last - first for first, last in self._spans(position))

    def _rows_used(self, position: Position, steps: int) -> list[int]:
        """Each worker's rows in the next steps of this epoch."""
        full, rest = divmod(min(self._rows_left(position), steps * self.batch_size), self.batch_size)
        both = zip(shares(self.batch_size, self.workers), shares(rest, self.workers), strict=True)
        return [full * usual + last for usual, last in both]

    def _deal(self, position: Position) -> list[list[Span]]:
        totals = self._rows_used(position, self.steps_per_epoch)
        ends = np.cumsum(totals).tolist()
        return [_cut(self._spans(position), end - total, end) for total, end in zip(totals, ends, strict=True)]
