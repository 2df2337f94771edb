"""Values that change as training goes on: annealed loss weights and the learning rate."""

import math
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from raycipe_models.settings import Settings

Unit = Literal["steps", "epochs", "run"]
"""What a duration is counted in. `run` is a fraction of all planned updates."""


@dataclass(frozen=True)
class Clock:
    """Where training stands. `step` counts finished updates, from 0."""

    step: int
    steps_per_epoch: int
    total_steps: int

    def to_steps(self, amount: float, unit: Unit) -> float:
        return amount * {"steps": 1, "epochs": self.steps_per_epoch, "run": self.total_steps}[unit]


class Schedule(Settings):
    """How a value moves from `initial` to its configured final value.

    `cyclical` repeats every `length`: it rises during the first half and holds during the second.
    """

    shape: Literal["constant", "linear", "cosine", "cyclical"] = "constant"
    """A `cyclical` schedule repeats every `length`. It rises for the first half and holds for the second."""
    initial: float = Field(default=0.0, ge=0)
    """The first value."""
    floor: float = Field(default=0.0, ge=0)
    """The value never falls below this, unless the final value does."""
    start: float = Field(default=0.0, ge=0)
    """When the value begins to move."""
    start_unit: Unit = "epochs"
    """`run` means a share of all planned updates."""
    length: float = Field(default=1.0, gt=0)
    """How long the value takes to reach its final value."""
    length_unit: Unit = "epochs"
    """The unit of `length`."""

    def value(self, final: float, clock: Clock) -> float:
        if self.shape == "constant":
            return final
        elapsed = max(0.0, clock.step - clock.to_steps(self.start, self.start_unit))
        progress = elapsed / clock.to_steps(self.length, self.length_unit)
        progress = min(1.0, 2 * (progress % 1) if self.shape == "cyclical" else progress)
        if self.shape == "cosine":
            progress = (1 - math.cos(math.pi * progress)) / 2
        return max(min(self.floor, final), self.initial + (final - self.initial) * progress)

    def settles_at(self, clock: Clock) -> int:
        """The first step at which the final value is reached."""
        if self.shape == "constant":
            return 0
        rise = clock.to_steps(self.length, self.length_unit) / (2 if self.shape == "cyclical" else 1)
        return math.ceil(clock.to_steps(self.start, self.start_unit) + rise)


class OptimConfig(Settings):
    lr: float = Field(default=1e-4, gt=0)
    """The peak learning rate."""
    weight_decay: float = Field(default=0.01, ge=0)
    """Decoupled weight decay."""
    warmup: float = Field(default=1.0, ge=0)
    """The length of a linear warm-up from 0."""
    warmup_unit: Unit = "epochs"
    """`run` means a share of all planned updates."""
    decay: Literal["none", "linear", "cosine"] = "none"
    """How the learning rate falls after the warm-up. It reaches 0 at the end of the last epoch."""
    clip_norm: float | None = Field(default=None, gt=0)
    """Clip the global gradient norm to this."""
    ema_decay: float | None = Field(default=None, gt=0, lt=1)
    """Evaluate and save a moving average of the weights, with decay min(this, (1 + t) / (10 + t))."""

    def lr_at(self, clock: Clock) -> float:
        warmup = clock.to_steps(self.warmup, self.warmup_unit)
        if clock.step < warmup:
            return self.lr * clock.step / warmup
        progress = (clock.step - warmup) / max(1.0, clock.total_steps - warmup)
        factors = {"none": 1.0, "linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2}
        return self.lr * factors[self.decay]
