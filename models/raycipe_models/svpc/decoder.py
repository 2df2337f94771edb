"""The sentence decoder. Training and generation run the same layers, the latter one token at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from torch import Tensor, nn

from raycipe_models.captioning.blocks import Attention, Keys, Norm, Residual, WordEmbedding
from raycipe_models.captioning.config import CaptionerConfig
from raycipe_models.captioning.layout import Layout
from raycipe_models.layers import as_multiplied, position_table


@dataclass
class LayerCache:
    memory: Keys
    written: Keys | None = None


class DecoderLayer(nn.Module):
    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.own = Attention(config)
        self.own_norm = Norm(config.width, decayed=True)
        self.cross = Attention(config)
        self.cross_norm = Norm(config.width, decayed=True)
        self.output = Residual(config)

    def forward(self, x: Tensor, layout: Layout, cache: LayerCache) -> tuple[Tensor, LayerCache]:
        inputs = as_multiplied(x)
        written = self.own.keys(inputs, layout).after(cache.written)
        x = self.own_norm(x + self.own(inputs, layout, written, causal=True))
        x = self.cross_norm(x + self.cross(x, layout, cache.memory))
        return self.output(x, x), LayerCache(cache.memory, written)


class Decoder(nn.Module):
    def __init__(self, words: int, config: CaptionerConfig) -> None:
        super().__init__()
        self.embedding = WordEmbedding(words, config)
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(config.layers))

    def start(self, memory: Tensor, mask: Tensor) -> list[LayerCache]:
        """`memory` is `[steps, slots, width]`."""
        slots = Layout.full(len(mask), mask.shape[1], mask.device)
        layers = cast(Iterable[DecoderLayer], self.layers)
        projected = (layer.cross.keys(slots.pack(memory), slots) for layer in layers)
        return [LayerCache(Keys(keys.keys, keys.values, mask)) for keys in projected]

    def forward(
        self, ids: Tensor, layout: Layout, caches: list[LayerCache], offset: int = 0
    ) -> tuple[Tensor, list[LayerCache]]:
        """`offset` tokens of every sentence are already in `caches`."""
        x = self.embedding(ids)
        x = x + position_table(offset + layout.mask.shape[1], x.shape[1], x.device)[offset + layout.column]
        updated = []
        for layer, cache in zip(self.layers, caches, strict=True):
            x, cache = layer(x, layout, cache)
            updated.append(cache)
        return x, updated
