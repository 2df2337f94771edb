from typing import TYPE_CHECKING

from pydantic import Field

from raycipe_models.settings import Settings

if TYPE_CHECKING:
    from raycipe.training.config import RunConfig

MODEL_CASES = ("svpc-train", "svpc-generate", "gepsan-train", "gepsan-generate")
PLATFORM_CASES = ("input", "overhead", "scaling", "infer", "scale")
LONG_CASES = ("infer", "scale")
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
    profile: bool = False

    def run_config(self, task: str) -> "RunConfig":
        from raycipe.training.config import RunConfig  # imports torch, which help must not wait for

        batch = {"train.batch_size": self.batch_size} if self.batch_size else {}
        return RunConfig.load(overrides={"preset": self.preset, **batch}, task=task)
