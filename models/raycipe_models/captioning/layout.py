"""Sequences of different lengths, held end to end so that no linear map works on padding."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
from torch import Tensor

from raycipe_models.task import Batch

T = TypeVar("T")


@dataclass
class Layout(Batch):
    """Where each item of a packed `[items, ...]` tensor lies in the padded `[rows, columns, ...]` one."""

    mask: Tensor
    row: Tensor
    column: Tensor
    slot: Tensor

    @classmethod
    def of_mask(cls, mask: Tensor) -> Self:
        row, column = mask.nonzero(as_tuple=True)
        return cls(mask, row, column, row * mask.shape[1] + column)

    @classmethod
    def of_lengths(cls, lengths: Any) -> Self:
        """There is always a column, so that a batch of empty rows needs no special case."""
        lengths = torch.as_tensor(lengths, dtype=torch.int64)
        columns = max([1, *lengths.tolist()])
        return cls.of_mask(torch.arange(columns, device=lengths.device) < lengths[:, None])

    @classmethod
    def full(cls, rows: int, columns: int, device: torch.device) -> Self:
        slot = torch.arange(rows * columns, device=device)
        mask = torch.ones(rows, columns, dtype=torch.bool, device=device)
        return cls(mask, slot // columns, slot % columns, slot)

    @property
    def size(self) -> int:
        return len(self.slot)

    def pad(self, packed: Tensor) -> Tensor:
        if self.size < self.mask.numel():
            packed = packed.new_zeros(self.mask.numel(), *packed.shape[1:]).index_copy_(0, self.slot, packed)
        return packed.unflatten(0, self.mask.shape)

    def pack(self, padded: Tensor) -> Tensor:
        flat = padded.flatten(0, 1)
        return flat.index_select(0, self.slot) if self.size < self.mask.numel() else flat

    def spread(self, per_row: Tensor) -> Tensor:
        """Give every item its row's value."""
        return per_row.index_select(0, self.row)

    def mean(self, packed: Tensor) -> Tensor:
        """Each row's mean of `[items, width]`; zero for an empty row."""
        sums = packed.new_zeros(len(self.mask), packed.shape[1]).index_add_(0, self.row, packed)
        return sums / self.mask.sum(1, keepdim=True).clamp(min=1)

    def reverse(self, packed: Tensor) -> Tensor:
        """Each row's items in the opposite order."""
        shift = self.spread(self.mask.sum(1)) - 1 - 2 * self.column
        return packed.index_select(0, torch.arange(self.size, device=packed.device) + shift)


def take(state: T, rows: Tensor) -> T:
    """The given rows of every tensor within nested lists and dataclasses. Anything else is kept whole."""
    taken: Any = state
    if isinstance(state, Tensor):
        taken = state.index_select(0, rows)
    elif isinstance(state, list):
        taken = [take(item, rows) for item in state]
    elif dataclasses.is_dataclass(state):
        taken = dataclasses.replace(taken, **{name: take(item, rows) for name, item in vars(state).items()})
    return taken
