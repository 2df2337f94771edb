from collections.abc import Sequence
from statistics import median
from typing import Self

from pydantic import BaseModel


class Hardware(BaseModel):
    cpu: str
    cores: int
    gpu: str | None
    threads: int
    torch: str


class Case(BaseModel):
    name: str
    ratio: float
    """Our speed over the baseline's: the median of the repeats."""
    baseline: str
    spread: tuple[float, float]
    """The lowest and highest ratio."""
    speed: float
    baseline_speed: float
    unit: str
    precision: str | None = None
    details: dict[str, str | int | float] = {}

    @classmethod
    def of_rounds(
        cls,
        name: str,
        baseline: str,
        unit: str,
        rounds: Sequence[tuple[float, float]],
        precision: str | None = None,
        **details: str | int | float,
    ) -> Self:
        """Each round is our speed and the baseline's."""
        ratios = [ours / theirs for ours, theirs in rounds]
        speed, baseline_speed = map(median, zip(*rounds, strict=True))
        return cls(
            name=name,
            ratio=median(ratios),
            baseline=baseline,
            spread=(min(ratios), max(ratios)),
            speed=speed,
            baseline_speed=baseline_speed,
            unit=unit,
            precision=precision,
            details=details,
        )


class BenchmarkResult(BaseModel):
    hardware: Hardware
    cases: list[Case]
