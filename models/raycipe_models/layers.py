"""Tensor helpers that several models use."""

import os
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from raycipe_models.devices import has_fast_bfloat16

# PyTorch gives float32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN uses it on all,
# and adds the bias without a pass of its own.
_HAS_WIDE_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_ONEDNN_TYPES = [torch.float32] * _HAS_WIDE_ONEDNN
_ONEDNN_TYPES += [torch.bfloat16] * (_HAS_WIDE_ONEDNN and has_fast_bfloat16("cpu"))
_ONEDNN_PAYS_FROM = 1 << 23  # multiply-adds
_DROPOUT_LEVELS = 1 << 16

# oneDNN keeps kernels for the last 1,024 shapes. Ours change with every batch, so a gigabyte would fill up unused.
for _variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_variable, "128")


def as_multiplied(x: Tensor) -> Tensor:
    """What autocast would make of `x` for a matrix product. Made early, it serves several and costs less memory."""
    device = x.device.type
    casts = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return x.to(torch.get_autocast_dtype(device)) if casts else x


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, by the fastest route."""
    if (
        x.is_cpu
        and x.dtype == weight.dtype
        and x.dtype in _ONEDNN_TYPES
        and x.numel() * len(weight) >= _ONEDNN_PAYS_FROM
        and torch.backends.mkldnn.enabled
        and (x.dtype == torch.bfloat16 or not torch.is_autocast_enabled("cpu"))
    ):
        return _OnednnLinear.apply(x, weight, bias)
    return functional.linear(x, weight, bias)


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    # Any other layout of the weight would take a reference kernel, a thousand times slower.
    weight = weight if weight.T.is_contiguous() else weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OnednnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn_linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        rows = gradient.reshape(-1, len(weight))
        return (
            _onednn_linear(gradient, weight.T) if for_x else None,
            _onednn_linear(rows.T, x.reshape(len(rows), -1).T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Lstm(nn.LSTM):
    """Stays in float32 on a CPU without bfloat16, where oneDNN would emulate the kernel or fail to build it."""

    def forward(self, input: Any, hx: Any = None) -> Any:
        if not (isinstance(input, Tensor) and input.is_cpu) or torch.bfloat16 in _ONEDNN_TYPES:
            return super().forward(input, hx)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.to(self.all_weights[0][0].dtype), hx)


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    """On a CPU, PyTorch's own spends most of its time drawing a double for each element. This draws 16 bits."""
    if not (training and rate and x.is_cpu):
        return functional.dropout(x, rate, training)
    dropped = min(round(rate * _DROPOUT_LEVELS), _DROPOUT_LEVELS - 1)
    words = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(1 << 63), None)
    draws = words.view(torch.int16)[: x.numel()].view(x.shape)
    kept = draws.ge_(dropped - _DROPOUT_LEVELS // 2).to(x.dtype)
    return (x * kept).mul_(_DROPOUT_LEVELS / (_DROPOUT_LEVELS - dropped))


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)


def attend(query: Tensor, key: Tensor, value: Tensor, visible: Tensor, dropout_rate: float) -> Tensor:
    """Scaled dot-product attention in which every query sees a key. The CPU's fused kernel has no dropout."""
    if not (dropout_rate and query.is_cpu):
        return functional.scaled_dot_product_attention(query, key, value, visible, dropout_rate)
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    hidden = scores.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)
    return dropout(scores.add_(hidden).softmax(-1), dropout_rate) @ value


def likeliest(scores: Tensor) -> Tensor:
    """`argmax(1)`. NumPy's is vectorised, and PyTorch's for the CPU is not."""
    if not scores.is_cpu:
        return scores.argmax(1)
    return torch.from_numpy(scores.detach().to(torch.promote_types(scores.dtype, torch.float32)).numpy().argmax(1))


def sinusoids(length: int, width: int, device: torch.device | None = None) -> Tensor:
    """`[length, width]` fixed positions: sines in the even dimensions, cosines in the odd."""
    rates = 10000.0 ** (-torch.arange(0, width, 2, dtype=torch.float64, device=device) / width)
    angles = torch.arange(length, dtype=torch.float64, device=device)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width].float()


_kept_sinusoids = lru_cache(maxsize=64)(sinusoids)


def position_table(length: int, width: int, device: torch.device) -> Tensor:
    """The same as `sinusoids`, but kept from call to call, and so not to be changed."""
    return _kept_sinusoids(1 << length.bit_length(), width, device)[:length]


def segment_positions(lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For segments laid end to end: each element's segment, and its position within it."""
    segment = torch.repeat_interleave(lengths)
    starts = lengths.cumsum(0) - lengths
    return segment, torch.arange(len(segment), device=lengths.device) - starts[segment]
