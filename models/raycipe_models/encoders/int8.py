"""BERT with its matrix products in 8-bit integers, which a CPU multiplies about twice as fast as floats."""

import platform
from functools import cached_property
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from raycipe_models.layers import segment_positions

Runs = list[tuple[int, int]]
"""For each stretch of sentences of one length: their number, and that length."""

_INPUT_LEVELS, _INPUT_ZERO = 127, 128
_WEIGHT_LEVELS = 63
"""One bit is left unused. AVX2 adds pairs of products in 16 bits, which would otherwise overflow."""
_HAS_KERNEL = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")


def _row_scales(rows: Tensor, levels: int) -> Tensor:
    largest = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True))
    return largest.clamp_(min=1e-12).div_(levels)


class Int8Linear:
    """Each token has its own scale, so a sentence's vector does not depend on the others in its batch.

    A device without the integer kernel multiplies the same rounded numbers as floats.
    """

    def __init__(self, *layers: nn.Linear) -> None:
        """Several layers read the same input, and their outputs lie side by side."""
        weight = torch.cat([layer.weight.detach() for layer in layers])
        self.scales = _row_scales(weight, _WEIGHT_LEVELS)[:, 0]
        self.levels = (weight / self.scales[:, None]).round()
        self.bias = torch.cat([layer.bias.detach() for layer in layers])

    def __call__(self, inputs: Tensor) -> Tensor:
        scales = _row_scales(inputs, _INPUT_LEVELS)
        levels = (inputs / scales).round_()
        products = self._as_integers(levels) if _HAS_KERNEL and inputs.is_cpu else self._as_floats(levels)
        return torch.addcmul(self.bias, products, scales, out=products)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_packed"}  # oneDNN's layout has no pickle

    def _as_floats(self, levels: Tensor) -> Tensor:
        return functional.linear(levels, self.levels).mul_(self.scales)

    def _as_integers(self, levels: Tensor) -> Tensor:
        unsigned = levels.to(torch.int8).view(torch.uint8).add_(_INPUT_ZERO)  # a direct cast is six times slower
        return torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 0, *self._packed, 1.0, 0, torch.float32, "none", [], ""
        )

    @cached_property
    def _packed(self) -> tuple[Tensor, ...]:
        """The weights, their scales and zero points, and a bias that takes the inputs' zero point out again."""
        weights = torch.ops.onednn.qlinear_prepack(self.levels.to(torch.int8), None)
        correction = -_INPUT_ZERO * self.levels.sum(1) * self.scales
        return weights, self.scales, torch.zeros(len(self.scales), dtype=torch.int64), correction


class Int8Bert:
    """A `transformers` BERT on sentences that are laid end to end, so that no work goes into padding."""

    def __init__(self, model: Any) -> None:
        self.embeddings, self.device = model.embeddings, model.device
        self.layers = [_Layer(layer, model.config.num_attention_heads) for layer in model.encoder.layer]

    def summed_outputs(self, ids: list[list[int]]) -> Tensor:
        """`[sentences, width]`. Neighbours of equal length attend in one call, so give them sorted."""
        runs = [(len(list(same)), length) for length, same in groupby(map(len, ids))]
        tokens = torch.tensor([[token for sentence in ids for token in sentence]], device=self.device)
        positions = segment_positions(torch.tensor(list(map(len, ids))))[1].to(self.device)
        hidden = self.embeddings(tokens, token_type_ids=torch.zeros_like(tokens), position_ids=positions[None])[0]
        for layer in self.layers:
            hidden = layer(hidden, runs)
        return torch.cat([run.sum(1) for run in _by_run(hidden, runs)])


def _by_run(tokens: Tensor, runs: Runs) -> list[Tensor]:
    parts = tokens.split([sentences * length for sentences, length in runs])
    return [part.unflatten(0, run) for part, run in zip(parts, runs, strict=True)]


class _Layer:
    def __init__(self, layer: Any, heads: int) -> None:
        attention = layer.attention.self
        self.heads, self.activation = heads, layer.intermediate.intermediate_act_fn
        self.project = Int8Linear(attention.query, attention.key, attention.value)
        self.mix, self.first_norm = Int8Linear(layer.attention.output.dense), layer.attention.output.LayerNorm
        self.expand = Int8Linear(layer.intermediate.dense)
        self.contract, self.second_norm = Int8Linear(layer.output.dense), layer.output.LayerNorm

    def __call__(self, hidden: Tensor, runs: Runs) -> Tensor:
        projected = self.project(hidden).unflatten(1, (3, self.heads, -1))
        attended = [
            functional.scaled_dot_product_attention(*run.permute(2, 0, 3, 1, 4))
            .transpose(1, 2)
            .flatten(2)
            .flatten(0, 1)
            for run in _by_run(projected, runs)
        ]
        hidden = self.first_norm(self.mix(torch.cat(attended)).add_(hidden))
        return self.second_norm(self.contract(self.activation(self.expand(hidden))).add_(hidden))
