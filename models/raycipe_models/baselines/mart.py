"""The memory-augmented recurrent transformer: one gated memory vector a layer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from raycipe_models.baselines.stack import Opened, Span, Stack
from raycipe_models.captioning.blocks import Attention, Keys, Norm, Residual, precise
from raycipe_models.captioning.config import CaptionerConfig
from raycipe_models.captioning.layout import Layout
from raycipe_models.layers import Dropout, Linear


@dataclass
class LayerCache:
    own: Keys
    recalled: Keys


class MemoryCell(nn.Module):
    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        width = config.width
        self.first_bias = nn.Parameter(torch.randn(1))
        self.first = Linear(width, width)
        self.first_norm = Norm(width, decayed=True)
        self.dropout = Dropout(config.dropout)
        self.attention = Attention(config)
        # Each gives the candidate and the gate side by side.
        self.from_memory = Linear(width, 2 * width, bias=False)
        self.from_step = Linear(width, 2 * width)

    def start(self, inner: Tensor, context: Span) -> Tensor:
        in_clip = context.layout.pad(context.positions >= 0)[..., None]
        mean = (context.layout.pad(precise(inner)) * in_clip).sum(1) / in_clip.sum(1)
        return self.dropout(self.first_norm(precise(self.first(mean + self.first_bias))))

    def forward(self, memory: Tensor, inner: Tensor, mask: Tensor) -> Tensor:
        step = self.attention.pool(memory, inner, mask)
        candidate, gate = precise(self.from_memory(memory) + self.from_step(step)).chunk(2, 1)
        return candidate.tanh().lerp(memory, gate.sigmoid())


class MartLayer(nn.Module):
    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.own = Attention(config)
        self.attended = Residual(config)
        self.hidden = Linear(config.width, config.width)
        self.cell = MemoryCell(config)
        self.recall = Attention(config)
        self.recalled = Linear(config.width, config.width)
        self.output = Residual(config)

    def attend(self, x: Tensor, layout: Layout, keys: Keys, *, causal: bool) -> tuple[Tensor, Tensor]:
        x = self.attended(x, self.own(x, layout, keys, causal))
        return x, functional.gelu(self.hidden(x))

    def finish(self, x: Tensor, inner: Tensor, layout: Layout, keys: Keys, *, causal: bool) -> Tensor:
        return self.output(x, self.recalled(self.recall(inner, layout, keys, causal)))


class MartStack(Stack[list[Tensor], list[LayerCache]]):
    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(MartLayer(config) for _ in range(config.layers))

    def _layers(self) -> Iterator[MartLayer]:
        return cast(Iterator[MartLayer], iter(self.layers))

    def open(self, context: Span, memory: list[Tensor] | None) -> Opened[list[Tensor], list[LayerCache]]:
        x, layout = context.x, context.layout
        slot = Layout.full(len(layout.mask), 1, x.device)
        opened: Opened[list[Tensor], list[LayerCache]] = Opened(context, [], [], [])
        for depth, layer in enumerate(self._layers()):
            own = layer.own.keys(x, layout)
            x, inner = layer.attend(x, layout, own, causal=False)
            vector = layer.cell.start(inner, context) if memory is None else memory[depth]
            recalled = layer.recall.keys(inner, layout).after(layer.recall.keys(vector, slot))
            opened.memory.append(vector)
            opened.cache.append(LayerCache(own, recalled))
            opened.traces.append(inner)
            if depth + 1 < len(self.layers):
                x = layer.finish(x, inner, layout, recalled, causal=False)
        return opened

    def read(self, text: Span, cache: list[LayerCache]) -> tuple[Tensor, list[LayerCache], list[Tensor]]:
        x, layout = text.x, text.layout
        longer, traces = [], []
        for layer, past in zip(self._layers(), cache, strict=True):
            own = layer.own.keys(x, layout).after(past.own)
            x, inner = layer.attend(x, layout, own, causal=True)
            recalled = layer.recall.keys(inner, layout).after(past.recalled)
            x = layer.finish(x, inner, layout, recalled, causal=True)
            longer.append(LayerCache(own, recalled))
            traces.append(inner)
        return x, longer, traces

    def close(self, opened: Opened[list[Tensor], list[LayerCache]], text: Span, traces: list[Tensor]) -> list[Tensor]:
        first, second = opened.context.layout, text.layout
        mask = torch.cat([first.mask, second.mask], 1)
        return [
            layer.cell(memory, torch.cat([first.pad(seen), second.pad(written)], 1), mask)
            for layer, memory, seen, written in zip(self._layers(), opened.memory, opened.traces, traces, strict=True)
        ]
