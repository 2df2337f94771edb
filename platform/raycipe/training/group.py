"""The workers of one run, as one of them sees them."""

from dataclasses import dataclass, field
from threading import Event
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
    stop: Event = field(default_factory=Event, compare=False)
    """Set it, on any one worker and at any time, to have them all save and end."""
    _stop_is_known: Event = field(default_factory=Event, compare=False, init=False)

    @classmethod
    def of_process_group(cls, device: torch.device, stop: Event | None = None) -> Self:
        size = distributed.get_world_size()
        messages = distributed.new_group(backend="gloo") if size > 1 else None
        return cls(distributed.get_rank(), size, device, messages, stop or Event())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def is_stopping(self) -> bool:
        """Turns true at the same point of the program on every worker."""
        return (self._stop_is_known if self.size > 1 else self.stop).is_set()

    def gather(self, value: T) -> list[T]:
        """Every worker's value, by rank, on every worker. A wish to stop rides along, so it costs no exchange."""
        if self.size == 1:
            return [value]
        messages = [(value, False)] * self.size
        distributed.all_gather_object(messages, (value, self.stop.is_set()), group=self.messages)
        if any(stops for _, stops in messages):
            self._stop_is_known.set()
        return [each for each, _ in messages]
