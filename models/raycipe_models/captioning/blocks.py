"""The authors' building blocks. They read packed `[items, width]` tensors; only attention pads."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from raycipe_models.captioning.config import CaptionerConfig
from raycipe_models.captioning.layout import Layout
from raycipe_models.layers import Dropout, Linear, as_multiplied, attend, dropout, position_table

INIT_SPREAD = 0.02
_CACHED_ELEMENTS = 1 << 21  # a CPU takes wide features in pieces that stay in its cache


def precise(x: Tensor) -> Tensor:
    """At least float32."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def full_precision(like: Tensor) -> torch.autocast:
    return torch.autocast(like.device.type, enabled=False)


def with_positions(x: Tensor, layout: Layout) -> Tensor:
    return x + position_table(layout.mask.shape[1], x.shape[1], x.device)[layout.column]


def initialize(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Embedding):
            nn.init.normal_(module.weight, std=INIT_SPREAD)
        if isinstance(module, nn.Linear) and module.bias is not None:
            nn.init.zeros_(module.bias)


class Norm(nn.LayerNorm):
    def __init__(self, width: int, *, decayed: bool = False, eps: float = 1e-12) -> None:
        """`decayed` marks the gains that the authors' optimiser applies weight decay to."""
        super().__init__(width, eps=eps)
        self.decayed = decayed


class Projection(nn.Module):
    def __init__(self, in_width: int, config: CaptionerConfig) -> None:
        super().__init__()
        self.in_norm = Norm(in_width, decayed=True)
        self.dropout = Dropout(config.dropout)
        self.linear = Linear(in_width, config.width)
        self.out_norm = Norm(config.width, decayed=True)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and x.numel() > _CACHED_ELEMENTS:
            return torch.cat([self._project(rows) for rows in x.split(_CACHED_ELEMENTS // x.shape[1])])
        return self._project(x)

    def _project(self, x: Tensor) -> Tensor:
        return precise(self.out_norm(self.linear(self.dropout(as_multiplied(self.in_norm(x)))).relu()))


class WordEmbedding(nn.Module):
    def __init__(self, words: int, config: CaptionerConfig) -> None:
        super().__init__()
        self.table = nn.Embedding(words, config.word_width)
        self.projection = Projection(config.word_width, config)

    def forward(self, ids: Tensor) -> Tensor:
        return self.projection(self.table(ids))


@dataclass
class Keys:
    """Projected keys and values, each `[rows, heads, columns, head width]`, and which columns are real."""

    keys: Tensor
    values: Tensor
    mask: Tensor

    def after(self, past: "Keys | None") -> "Keys":
        if past is None:
            return self
        return Keys(
            torch.cat([past.keys, self.keys], 2),
            torch.cat([past.values, self.values], 2),
            torch.cat([past.mask, self.mask], 1),
        )

    def visible(self, queries: int, causal: bool) -> Tensor:
        """With `causal`, the queries are the last columns, and none sees a later one."""
        mask = self.mask[:, None, None]
        if causal and queries > 1:
            columns = mask.shape[-1]
            return mask & mask.new_ones(queries, columns).tril(columns - queries)
        return mask


class Attention(nn.Module):
    """Multi-head attention with no output projection."""

    def __init__(self, config: CaptionerConfig, *, bias: bool = True) -> None:
        super().__init__()
        self.heads = config.heads
        self.dropout = config.dropout
        self.query = Linear(config.width, config.width, bias)
        self.key = Linear(config.width, config.width, bias)
        self.value = Linear(config.width, config.width, bias)

    def split(self, padded: Tensor) -> Tensor:
        return padded.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def by_head(self, packed: Tensor, layout: Layout) -> Tensor:
        return self.split(layout.pad(packed))

    def keys(self, y: Tensor, layout: Layout) -> Keys:
        return Keys(self.by_head(self.key(y), layout), self.by_head(self.value(y), layout), layout.mask)

    def forward(self, x: Tensor, layout: Layout, keys: Keys, causal: bool = False) -> Tensor:
        mixed = attend(
            self.by_head(self.query(x), layout),
            keys.keys,
            keys.values,
            keys.visible(layout.mask.shape[1], causal),
            self.dropout if self.training else 0.0,
        )
        return layout.pack(mixed.transpose(1, 2).flatten(2))

    def pool(self, x: Tensor, padded: Tensor, mask: Tensor) -> Tensor:
        """Attention from one query a row over `[rows, columns, width]`.

        The key map is moved onto the query and the value map onto the result, so no column is projected.
        """
        by_head = (self.heads, -1)
        query = self.query(x).unflatten(1, by_head)
        query = query * query.shape[-1] ** -0.5
        probe = torch.einsum("rhe,hew->rhw", query, self.key.weight.unflatten(0, by_head))
        scores = probe @ padded.mT + (query * self.key.bias.view(by_head)).sum(2, keepdim=True)
        weights = scores.masked_fill(~mask[:, None], -torch.inf).softmax(2)
        weights = dropout(weights, self.dropout, self.training)
        mixed = torch.einsum("rhw,hew->rhe", weights @ padded, self.value.weight.unflatten(0, by_head))
        return (mixed + weights.sum(2, keepdim=True) * self.value.bias.view(by_head)).flatten(1)


class Residual(nn.Module):
    """Adds a linear map of `update` to `x`, then normalises."""

    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.linear = Linear(config.width, config.width)
        self.dropout = Dropout(config.dropout)
        self.norm = Norm(config.width)

    def forward(self, x: Tensor, update: Tensor) -> Tensor:
        return self.norm(x + self.dropout(self.linear(update)))
