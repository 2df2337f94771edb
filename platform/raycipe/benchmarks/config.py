"""What a benchmark is asked to measure, and what it gives back."""

from collections.abc import Sequence
from statistics import median
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel, Field

from raycipe_models.settings import Settings

if TYPE_CHECKING:
    from raycipe.training.config import RunConfig

SHORTCUT_CASES = ("gepsan-train-sampled", "gepsan-generate-approximate", "svpc-generate-approximate")
MODEL_CASES = ("svpc-train", "svpc-generate", "gepsan-train", "gepsan-generate", *SHORTCUT_CASES)
PLATFORM_CASES = ("input", "overhead", "scaling", "infer", "infer-key-frames", "prepare", "start-up", "scale")
LANGUAGE_MODEL_CASES = ("lm-captions-train", "lm-next-step-train")
CASES = MODEL_CASES + LANGUAGE_MODEL_CASES + PLATFORM_CASES
LONG_CASES = (*SHORTCUT_CASES, *LANGUAGE_MODEL_CASES, "infer", "infer-key-frames", "prepare", "start-up", "scale")
"""Timed only when named."""


class BenchmarkConfig(Settings):
    device: str | None = None
    """By default CUDA where there is one."""
    batch_size: int | None = Field(default=None, ge=1)
    preset: str = "paper"
    threads: int = Field(default=1, ge=1)
    repeats: int = Field(default=3, ge=1)
    workers: int = Field(default=2, ge=2)
    """What `scaling` compares with one worker."""
    recipes: int | None = Field(default=None, ge=10)
    """The size of a platform case's data; for `scale`, the smaller of its two."""
    encoder: str | None = None
    """The frame encoder of `infer`."""
    base: str | None = None
    """The pretrained model of a language model's case."""
    profile: bool = False

    def run_config(self, task: str) -> "RunConfig":
        from raycipe.training.config import RunConfig  # imports torch, which help must not wait for

        batch = {"train.batch_size": self.batch_size} if self.batch_size else {}
        return RunConfig.load(overrides={"preset": self.preset, **batch}, task=task)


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
