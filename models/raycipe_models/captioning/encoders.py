"""Materials, clips and the sequence of steps, as vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from raycipe_models.captioning.batch import Clips, Materials
from raycipe_models.captioning.blocks import (
    Attention,
    Projection,
    Residual,
    WordEmbedding,
    with_positions,
)
from raycipe_models.captioning.config import CaptionerConfig
from raycipe_models.captioning.layout import Layout
from raycipe_models.captioning.words import VID
from raycipe_models.layers import Linear, as_multiplied, position_table


class MaterialEncoder(WordEmbedding):
    def encode(self, materials: Materials) -> Tensor:
        """Raw states, `[videos, materials, width]`, zero on padding."""
        means = materials.words.mean(self(materials.word_ids))
        return materials.layout.pad(with_positions(means, materials.layout))


class FeatureProjection(nn.ModuleList):
    """One projection a stream."""

    def __init__(self, widths: Sequence[int], config: CaptionerConfig) -> None:
        super().__init__(Projection(width, config) for width in widths)

    def forward(self, clips: Clips) -> Tensor:
        projected = [project(rows) for project, rows in zip(self, clips.features, strict=True)]
        return torch.cat(projected).index_select(0, clips.order)


class EncoderLayer(nn.Module):
    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.attended = Residual(config)
        self.hidden = Linear(config.width, config.width)
        self.output = Residual(config)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        inputs = as_multiplied(x)
        return self._finish(x, self.attention(inputs, layout, self.attention.keys(inputs, layout)))

    def first_column(self, x: Tensor, layout: Layout) -> Tensor:
        """The output at the start of each row, without computing the rest."""
        lengths = layout.mask.sum(1)
        first = x.index_select(0, lengths.cumsum(0) - lengths)
        return self._finish(first, self.attention.pool(first, layout.pad(as_multiplied(x)), layout.mask))

    def _finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = self.attended(x, attended)
        return self.output(x, functional.gelu(self.hidden(x)))


class ClipEncoder(nn.Module):
    """One vector a step, from its own frames."""

    def __init__(self, widths: Sequence[int], config: CaptionerConfig) -> None:
        super().__init__()
        self.positions = config.max_frames + 2
        self.features = FeatureProjection(widths, config)
        self.kinds = nn.Embedding(VID + len(widths), config.width)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.layers - 1))
        self.last = EncoderLayer(config)

    def forward(self, clips: Clips) -> Tensor:
        x = self.features(clips) + self.kinds(clips.kinds)
        x = x + position_table(self.positions, x.shape[1], x.device)[clips.positions]
        groups = clips.groups
        if groups is None or not x.is_cpu:  # padding costs a GPU less than further kernel launches would
            return self._encode(x, clips.layout)
        parts = x.index_select(0, groups.items).split([layout.size for layout in groups.layouts])
        return torch.cat(list(map(self._encode, parts, groups.layouts))).index_select(0, groups.restore)

    def _encode(self, x: Tensor, layout: Layout) -> Tensor:
        for layer in self.layers:
            x = layer(x, layout)
        return self.last.first_column(x, layout)


class StepEncoder(nn.Module):
    """Lets every step of a video see the others, earlier and later."""

    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.layers))

    def forward(self, clips: Tensor, steps: Layout) -> Tensor:
        x = with_positions(clips, steps)
        for layer in self.layers:
            x = layer(x, steps)
        return x
