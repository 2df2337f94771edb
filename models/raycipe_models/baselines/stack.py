"""What the two recurrent transformers share: their layers' interface, and a batch cut into one step of every video."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from raycipe_models.captioning.batch import CaptionBatch
from raycipe_models.captioning.layout import Layout
from raycipe_models.task import Batch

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


@dataclass
class Turn(Batch):
    steps: Tensor
    continued: Tensor
    """The rows of the previous turn whose videos go on."""
    context: Layout
    text: Layout


@dataclass
class TurnBatch(CaptionBatch):
    turns: list[Turn]
    context_order: Tensor
    """From all clip items followed by all materials to the contexts, turn after turn."""
    context_positions: Tensor
    text_order: Tensor
    """From the tokens to their order turn after turn; `text_restore` leads back."""
    text_restore: Tensor


def _numbered(layout: Layout, first: int = 0) -> Tensor:
    return layout.pad(first + torch.arange(layout.size))


def in_turns(batch: CaptionBatch) -> TurnBatch:
    steps, clips, text = batch.steps, batch.clips, batch.sentences.layout
    mask, items, positions = clips.layout.mask, _numbered(clips.layout), clips.layout.pad(clips.positions)
    if batch.materials is not None:
        materials = batch.materials.layout
        before_clip = materials.pad(materials.column) - materials.mask.sum(1, keepdim=True)
        mask = torch.cat([steps.spread(materials.mask), mask], 1)
        items = torch.cat([steps.spread(_numbered(materials, clips.layout.size)), items], 1)
        positions = torch.cat([steps.spread(before_clip), positions], 1)

    turns, previous = [], torch.arange(len(steps.mask))
    for index in range(steps.mask.shape[1]):
        rows = (steps.column == index).nonzero()[:, 0]
        videos = steps.row[rows]
        layouts = (Layout.of_lengths(real[rows].sum(1)) for real in (mask, text.mask))
        turns.append(Turn(rows, torch.searchsorted(previous, videos), *layouts))
        previous = videos
    order = torch.cat([turn.steps for turn in turns])
    text_order = _numbered(text)[order][text.mask[order]]
    return TurnBatch(
        **vars(batch),
        turns=turns,
        context_order=items[order][mask[order]],
        context_positions=positions[order][mask[order]],
        text_order=text_order,
        text_restore=text_order.argsort(),
    )
