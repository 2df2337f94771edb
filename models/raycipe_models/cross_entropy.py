"""An output layer and its cross-entropy in one pass, without ever holding all logits."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Logits held at once: a cache's worth on a CPU, and enough to keep a GPU busy.
_CHUNK_LOGITS = {"cpu": 1 << 19, "cuda": 1 << 27}
_MIN_CHUNK_ROWS = 256
_GPU_ALIGNMENT = 64


def summed_cross_entropy(hidden: Tensor, layer: nn.Linear, targets: Tensor) -> Tensor:
    """`cross_entropy(layer(hidden), targets, reduction="sum")`, with the softmax in full precision."""
    device = hidden.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else layer.weight.dtype
    needs_gradient = torch.is_grad_enabled()
    weight: Tensor = layer.weight
    bias: Tensor = layer.bias
    if hidden.is_cuda and (spare := -len(weight) % _GPU_ALIGNMENT):  # odd sizes miss the fast matrix kernels
        weight, bias = functional.pad(weight, (0, 0, 0, spare)), functional.pad(bias, (0, spare), value=-torch.inf)
    with torch.autocast(device, enabled=False):
        return _Chunked.apply(hidden.to(dtype), weight, bias, targets, needs_gradient)


class _Chunked(torch.autograd.Function):
    """The loss is a scalar, so its gradients are known up to a factor while each chunk's logits are at hand."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, needs_gradient: bool
    ) -> Tensor:
        rows = max(_MIN_CHUNK_ROWS, _CHUNK_LOGITS.get(hidden.device.type, 0) // len(weight))
        cast_weight, cast_bias = weight.to(hidden.dtype), bias.to(hidden.dtype)
        loss = weight.new_zeros(())
        gradients = [torch.zeros_like(tensor) for tensor in (hidden, weight, bias) if needs_gradient]
        for first in range(0, len(hidden), rows):
            chunk, wanted = hidden[first : first + rows], targets[first : first + rows, None]
            log_probabilities = torch.addmm(cast_bias, chunk, cast_weight.T).log_softmax(1, weight.dtype)
            picked = log_probabilities.gather(1, wanted)
            loss -= picked.sum()
            if needs_gradient:
                error = log_probabilities.exp_().scatter_(1, wanted, picked.expm1())
                gradients[2] += error.sum(0)
                error = error.to(hidden.dtype)
                gradients[0][first : first + rows] = error @ cast_weight
                gradients[1] += error.T @ chunk
        ctx.save_for_backward(*gradients)
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * scale for gradient in ctx.saved_tensors), None, None
