"""Transformer-XL: every layer also attends to its own inputs at the previous step, by relative position."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from raycipe_models.baselines.stack import Opened, Span, Stack
from raycipe_models.captioning.blocks import INIT_SPREAD, Attention, Keys, Norm
from raycipe_models.captioning.config import CaptionerConfig
from raycipe_models.captioning.layout import Layout
from raycipe_models.layers import Dropout, Linear, position_table


class Distances(NamedTuple):
    """A layer's keys for distances from `-ahead` up. A tuple, because it has no rows for `take` to pick."""

    keys: Tensor
    ahead: int


@dataclass
class Memory:
    inputs: list[Tensor]
    """Padded and detached, one a layer."""
    mask: Tensor
    positions: Tensor
    """As seen from the next step."""


@dataclass
class Cache:
    keys: list[Keys]
    distances: list[Distances]
    positions: Tensor


class XlLayer(nn.Module):
    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        width = config.width
        self.attention = Attention(config, bias=False)
        self.distance = Linear(width, width, bias=False)
        self.attended = Linear(width, width, bias=False)
        self.attended_norm = Norm(width, decayed=True, eps=1e-5)
        self.hidden = Linear(width, width)
        self.output = Linear(width, width)
        self.output_norm = Norm(width, decayed=True, eps=1e-5)
        self.dropout = Dropout(config.dropout)

    def forward(
        self,
        x: Tensor,
        layout: Layout,
        keys: Keys,
        distances: Distances,
        gaps: Tensor,
        biases: Tensor,
        causal: bool,
    ) -> Tensor:
        """`gaps` is `[rows, queries, keys]`: the query's position less the key's."""
        query = self.attention.by_head(self.attention.query(x), layout)
        content_bias, distance_bias = biases[:, :, None]
        by_distance = torch.einsum("rhqe,dhe->rhqd", query + distance_bias, distances.keys)
        index = (gaps + distances.ahead)[:, None].expand(-1, query.shape[1], -1, -1)
        offsets = by_distance.gather(3, index) * query.shape[3] ** -0.5
        offsets = offsets.masked_fill(~keys.visible(query.shape[2], causal), -torch.inf)
        mixed = functional.scaled_dot_product_attention(query + content_bias, keys.keys, keys.values, offsets)
        x = self.attended_norm(x + self.dropout(self.attended(layout.pack(mixed.transpose(1, 2).flatten(2)))))
        return self.output_norm(x + self.dropout(self.output(self.dropout(self.hidden(x).relu()))))


class XlStack(Stack[Memory, Cache]):
    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.step_length = config.max_frames + 2 + config.max_words + 2
        self.layers = nn.ModuleList(XlLayer(config) for _ in range(config.layers))
        # For content and for distance; every layer uses the same two.
        self.query_biases = nn.Parameter(torch.randn(2, config.heads, config.width // config.heads) * INIT_SPREAD)
        self.dropout = Dropout(config.dropout)

    def _layers(self) -> Iterator[XlLayer]:
        return cast(Iterator[XlLayer], iter(self.layers))

    def open(self, context: Span, memory: Memory | None) -> Opened[Memory, Cache]:
        x, layout = self.dropout(context.x), context.layout
        own_positions = layout.pad(context.positions)
        if memory is None:
            nothing = x.new_zeros(len(layout.mask), 0, x.shape[1])
            memory = Memory([nothing] * len(self.layers), layout.mask[:, :0], own_positions[:, :0])
        cache = Cache([], self._distances(x, layout), torch.cat([memory.positions, own_positions], 1))
        gaps = own_positions[:, :, None] - cache.positions[:, None]
        traces = []
        for depth, layer in enumerate(self._layers()):
            attention, before = layer.attention, memory.inputs[depth]
            past = Keys(attention.split(attention.key(before)), attention.split(attention.value(before)), memory.mask)
            cache.keys.append(attention.keys(x, layout).after(past))
            traces.append(x)
            if depth + 1 < len(self.layers):
                x = layer(x, layout, cache.keys[depth], cache.distances[depth], gaps, self.query_biases, False)
        return Opened(context, memory, cache, traces)

    def read(self, text: Span, cache: Cache) -> tuple[Tensor, Cache, list[Tensor]]:
        x, layout = self.dropout(text.x), text.layout
        own_positions = layout.pad(text.positions)
        longer = Cache([], cache.distances, torch.cat([cache.positions, own_positions], 1))
        gaps = own_positions[:, :, None] - longer.positions[:, None]
        traces = []
        for layer, past, distances in zip(self._layers(), cache.keys, cache.distances, strict=True):
            longer.keys.append(layer.attention.keys(x, layout).after(past))
            traces.append(x)
            x = layer(x, layout, longer.keys[-1], distances, gaps, self.query_biases, True)
        return self.dropout(x), longer, traces

    def close(self, opened: Opened[Memory, Cache], text: Span, traces: list[Tensor]) -> Memory:
        first, second = opened.context.layout, text.layout

        def joined(seen: Tensor, written: Tensor) -> Tensor:
            return torch.cat([first.pad(seen), second.pad(written)], 1).detach()

        positions = joined(opened.context.positions, text.positions)
        # The next step's first ingredient, at the lowest position, follows this step's last text position.
        shift = self.step_length - positions.amin(1, keepdim=True)
        inputs = [joined(seen, written) for seen, written in zip(opened.traces, traces, strict=True)]
        return Memory(inputs, torch.cat([first.mask, second.mask], 1), positions - shift)

    def _distances(self, like: Tensor, context: Layout) -> list[Distances]:
        # The context has a column for every ingredient, so no step spans more than this.
        ahead = self.step_length + context.mask.shape[1]
        table = position_table(2 * ahead, like.shape[1], like.device).to(like.dtype)
        sines, cosines = table[:, 0::2], table[:, 1::2]
        backwards = torch.cat([-sines, cosines], 1)[1 : ahead + 1].flip(0)
        signed = self.dropout(torch.cat([backwards, torch.cat([sines, cosines], 1)]))
        return [Distances(layer.distance(signed).unflatten(1, (self.heads, -1)), ahead) for layer in self._layers()]
