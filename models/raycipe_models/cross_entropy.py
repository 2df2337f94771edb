"""An output layer and its cross-entropy in one pass, without ever holding all logits."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from raycipe_models.layers import linear

_CPU_CACHED = 1 << 19
# Logits held at once: a cache's worth on a CPU, and enough to keep a GPU busy.
_CHUNK_LOGITS = {"cpu": _CPU_CACHED, "cuda": 1 << 28}
# Every chunk adds to the whole weight's gradient, which takes many rows to pay for.
_MIN_CHUNK_ROWS = 512
_GPU_ALIGNMENT = 64


class OutputLayer(NamedTuple):
    weight: Tensor
    bias: Tensor


def sampled_words(layer: nn.Linear, targets: Tensor, frequent: int) -> tuple[OutputLayer, Tensor]:
    """For a sampled softmax: some rows of a layer whose words are in order of frequency, and the targets among them.

    Every target is kept, and the word of rank r with probability `frequent / r`. A word's logit is raised by the log
    of how many words it stands for, so that the softmax's denominator is unbiased.
    """
    chances = (frequent / torch.arange(1, layer.out_features + 1, device=targets.device)).clamp(max=1)
    chances.index_fill_(0, targets, 1)
    words = (torch.rand_like(chances) < chances).nonzero()[:, 0]
    rows = OutputLayer(layer.weight.index_select(0, words), layer.bias.index_select(0, words) - chances[words].log())
    return rows, torch.searchsorted(words, targets)


def summed_cross_entropy(hidden: Tensor, layer: nn.Linear | OutputLayer, targets: Tensor) -> Tensor:
    """`cross_entropy(layer(hidden), targets, reduction="sum")`. The softmax is summed in full precision."""
    device = hidden.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else layer.weight.dtype
    weight: Tensor = layer.weight
    bias: Tensor = layer.bias
    if hidden.is_cuda and (spare := -len(weight) % _GPU_ALIGNMENT):  # odd sizes miss the fast matrix kernels
        weight, bias = functional.pad(weight, (0, 0, 0, spare)), functional.pad(bias, (0, spare), value=-torch.inf)
    rows = max(_MIN_CHUNK_ROWS, _CHUNK_LOGITS.get(device, 0) // len(weight))
    with torch.autocast(device, enabled=False):
        if torch.is_grad_enabled():
            return _Chunked.apply(hidden.to(dtype), weight, bias, targets, rows)
        loss, weight, bias = weight.new_zeros(()), weight.to(dtype), bias.to(dtype)
        for chunk, wanted in zip(hidden.to(dtype).split(rows), targets.split(rows), strict=True):
            loss += functional.cross_entropy(linear(chunk, weight, bias).to(loss.dtype), wanted, reduction="sum")
        return loss


class _Chunked(torch.autograd.Function):
    """The loss is a scalar, so its gradients are known up to a factor while each chunk's logits are at hand."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, rows: int) -> Tensor:
        cast_weight, cast_bias = weight.to(hidden.dtype), bias.to(hidden.dtype)
        loss = weight.new_zeros(())
        for_hidden, for_weight, for_bias = (
            torch.empty_like(hidden),
            weight.new_zeros(weight.T.shape),
            torch.zeros_like(bias),
        )
        for first in range(0, len(hidden), rows):
            chunk = hidden[first : first + rows]
            losses, error = _losses_and_error(linear(chunk, cast_weight, cast_bias), targets[first : first + rows])
            loss += losses.sum()
            for_hidden[first : first + rows] = linear(error, cast_weight.T)
            _add_to(for_weight, linear(chunk.T, error.T))
            for_bias += error.sum(0)
        ctx.save_for_backward(for_hidden, for_weight.T, for_bias)
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * scale for gradient in ctx.saved_tensors), None, None


def _losses_and_error(logits: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, and its gradient by the logits, which may be overwritten. Nothing so large is widened."""
    probabilities = torch.softmax(logits, 1, out=logits) if logits.is_cpu else logits.softmax(1)
    entries, places = probabilities.view(-1), torch.arange(len(wanted), device=wanted.device) * logits.shape[1] + wanted
    right = entries.index_select(0, places).to(torch.promote_types(logits.dtype, torch.float32))
    # The others' sum stands for 1 - right, which bfloat16 would round to nothing once the model is sure.
    entries.index_fill_(0, places, 0)
    wrong = probabilities.sum(1)
    entries.index_copy_(0, places, -wrong)
    return (wrong / right.clamp(min=torch.finfo(right.dtype).tiny)).log1p(), probabilities


def _add_to(total: Tensor, part: Tensor) -> None:
    """A CPU would first widen all of `part` into fresh memory."""
    rows = max(1, _CPU_CACHED // total.shape[1]) if total.is_cpu else len(total)
    for own, other in zip(total.split(rows), part.split(rows), strict=True):
        own += other
