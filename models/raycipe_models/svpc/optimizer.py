"""The authors' optimiser."""

from typing import Any

import torch
from torch import nn

from raycipe_models.svpc.blocks import Norm

# By this step AdamW's bias correction is exactly 1, so its fused kernel serves.
_LATE_STEP = 1e6


def decay_groups(model: nn.Module, weight_decay: float) -> list[dict[str, Any]]:
    decayed: list[nn.Parameter] = []
    exempt: list[nn.Parameter] = []
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            is_exempt = "bias" in name or (isinstance(module, Norm) and not module.decayed)
            (exempt if is_exempt else decayed).append(parameter)
    return [{"params": decayed, "weight_decay": weight_decay}, {"params": exempt, "weight_decay": 0.0}]


class UncorrectedAdam(torch.optim.Optimizer):
    """Adam with decoupled weight decay and no bias correction, so early steps are larger than AdamW's."""

    def __init__(self, groups: list[dict[str, Any]], lr: float) -> None:
        super().__init__(groups, {"lr": lr, "betas": (0.9, 0.999), "eps": 1e-6, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if not weights:
                continue
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight].update(exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
            first, second = group["betas"]
            torch._fused_adamw_(
                weights,
                [weight.grad for weight in weights],
                [self.state[weight]["exp_avg"] for weight in weights],
                [self.state[weight]["exp_avg_sq"] for weight in weights],
                [],
                [torch.full((), _LATE_STEP, device=weights[0].device)] * len(weights),
                lr=group["lr"],
                beta1=first,
                beta2=second,
                weight_decay=group["weight_decay"],
                eps=group["eps"],
                amsgrad=False,
                maximize=False,
            )
