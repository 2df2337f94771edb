"""The workers of one run, as one of them sees them."""

from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
from torch import distributed

T = TypeVar("T")


@dataclass(frozen=True)
class Group:
    rank: int = 0
    size: int = 1
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    messages: Any = None
    """A gloo group for small Python values, so that exchanging them never waits for a GPU."""

    @classmethod
    def of_process_group(cls, device: torch.device) -> Self:
        size = distributed.get_world_size()
        return cls(distributed.get_rank(), size, device, distributed.new_group(backend="gloo") if size > 1 else None)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every worker's value, by rank, on every worker."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, group=self.messages)
        return values
