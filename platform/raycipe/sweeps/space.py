"""A search space over dotted config keys."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any, Self

from optuna import distributions
from pydantic import Field, field_validator, model_validator

from raycipe.sweeps.records import Params, Value
from raycipe_models.settings import Settings


class Dimension(Settings):
    """Exactly one of the four ranges. With `when`, the key is searched only if those keys have those values."""

    uniform: tuple[float, float] | None = None
    log: tuple[float, float] | None = None
    integer: tuple[int, int] | None = None
    choice: tuple[Value, ...] | None = Field(default=None, min_length=1)
    when: dict[str, list[Value]] = {}

    @field_validator("when", mode="before")
    @classmethod
    def _one_or_many(cls, when: Any) -> Any:
        if not isinstance(when, Mapping):
            return when
        return {key: values if isinstance(values, list) else [values] for key, values in when.items()}

    @field_validator("choice")
    @classmethod
    def _numbers(cls, choice: tuple[Value, ...] | None) -> tuple[Value, ...] | None:
        """YAML reads `1e-3` as text."""
        return choice and tuple(map(_number_if_one, choice))

    @model_validator(mode="after")
    def _one_range(self) -> Self:
        ranges = [given for given in (self.uniform, self.log, self.integer, self.choice) if given]
        if len(ranges) != 1:
            raise ValueError("give exactly one of uniform, log, integer and choice")
        bounds = self.uniform or self.log or self.integer
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError(f"a range is [low, high] with low below high, not {list(bounds)}")
        if self.log and self.log[0] <= 0:
            raise ValueError("a log range must start above 0")
        return self

    @property
    def extremes(self) -> tuple[Value, ...]:
        return self.choice or self.uniform or self.log or self.integer or ()

    @property
    def probes(self) -> tuple[Value, ...]:
        """Values that the key must accept. One within a continuous range shows up a key that takes only integers."""
        bounds = self.uniform or self.log
        return (*bounds, bounds[0] + (bounds[1] - bounds[0]) / math.pi) if bounds else self.extremes

    def grid(self) -> tuple[Value, ...] | None:
        return tuple(range(self.integer[0], self.integer[1] + 1)) if self.integer else self.choice

    def holds(self, value: Any) -> bool:
        if bounds := self.uniform or self.log or self.integer:
            return isinstance(value, int | float) and bounds[0] <= value <= bounds[1]
        return value in self.extremes

    def applies(self, params: Params) -> bool:
        return all(key in params and params[key] in values for key, values in self.when.items())

    def distribution(self) -> distributions.BaseDistribution:
        if self.integer:
            return distributions.IntDistribution(*self.integer)
        if bounds := self.uniform or self.log:
            return distributions.FloatDistribution(*bounds, log=self.log is not None)
        return distributions.CategoricalDistribution(self.extremes)


Space = Mapping[str, Dimension]


def _number_if_one(value: Value) -> Value:
    try:
        return float(value) if isinstance(value, str) and "e" in value.lower() else value
    except ValueError:
        return value


def draw(space: Space, pick: Callable[[str, Dimension], Value]) -> Params:
    """A value for each key that applies, in the order of the space."""
    params: Params = {}
    for key, dimension in space.items():
        if dimension.applies(params):
            params[key] = pick(key, dimension)
    return params


def grid_points(space: Space) -> list[Params]:
    points: list[Params] = [{}]
    for key, dimension in space.items():
        branches = (
            [point | {key: value} for value in dimension.grid() or ()] if dimension.applies(point) else [point]
            for point in points
        )
        points = list(itertools.chain.from_iterable(branches))
    return points
