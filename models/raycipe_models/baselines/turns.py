"""A batch cut into turns: the first step of every video, then the second, and so on."""

from dataclasses import dataclass

import torch
from torch import Tensor

from raycipe_models.svpc.batch import CaptionBatch
from raycipe_models.svpc.layout import Layout
from raycipe_models.task import Batch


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
