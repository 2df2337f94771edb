"""What the two recurrent transformers have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from torch import Tensor, nn

from raycipe_models.svpc.layout import Layout

Memory = TypeVar("Memory")
Cache = TypeVar("Cache")


@dataclass
class Span:
    """A stretch of one step's sequence, with a row for every video."""

    x: Tensor
    """Packed inputs."""
    layout: Layout
    positions: Tensor
    """Packed. The clip starts at 0, ingredients come before it, and the text starts at a fixed place."""


@dataclass
class Opened(Generic[Memory, Cache]):
    context: Span
    memory: Memory
    cache: Cache
    traces: list[Tensor]


class Stack(nn.Module, ABC, Generic[Memory, Cache]):
    """Reads one step of many videos. The context never sees the text, so it is encoded once.

    A trace is what a layer remembers a span by. Memories and caches have one row a video.
    """

    @abstractmethod
    def open(self, context: Span, memory: Memory | None) -> Opened[Memory, Cache]:
        """Read the ingredients and the clip. `memory` is None at the first step."""

    @abstractmethod
    def read(self, text: Span, cache: Cache) -> tuple[Tensor, Cache, list[Tensor]]:
        """Read more text. Returns its outputs, the longer cache and the traces."""

    @abstractmethod
    def close(self, opened: Opened[Memory, Cache], text: Span, traces: list[Tensor]) -> Memory:
        """The memory for the next step, given the whole sentence."""
