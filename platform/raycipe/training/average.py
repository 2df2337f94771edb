"""An exponential moving average of the weights, which is what gets validated and saved."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


class WeightAverage:
    """With no `decay` it keeps nothing, and the weights stand for themselves."""

    def __init__(self, model: nn.Module, decay: float | None) -> None:
        self.decay = decay
        self.trained = {name: weight for name, weight in model.named_parameters() if decay and weight.requires_grad}
        self.averaged = [parameter.detach().clone() for parameter in self.trained.values()]

    @torch.no_grad()
    def update(self, step: int) -> None:
        if self.decay:
            decay = min(self.decay, (1 + step) / (10 + step))
            torch._foreach_lerp_(self.averaged, list(self.trained.values()), 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for index, parameter in enumerate(self.trained.values()):
            parameter.data, self.averaged[index] = self.averaged[index], parameter.data
