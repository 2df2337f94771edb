"""Where a run trains, and how it survives."""

from typing import Self

from pydantic import Field, model_validator

from raycipe_models.settings import Settings


class CheckpointConfig(Settings):
    every_steps: int | None = Field(default=None, ge=1)
    every_minutes: float | None = Field(default=5, gt=0)
    keep_best: int = Field(default=3, ge=1)


class ClusterConfig(Settings):
    workers: int = Field(default=1, ge=0)
    min_workers: int | None = Field(default=None, ge=1)
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)
    cpus_per_worker: float = Field(default=1, gt=0)
    threads: int | None = Field(default=None, ge=1)
    max_failures: int = Field(default=3, ge=0)
    wait_minutes: float | None = Field(default=30, gt=0)
    grow_after_minutes: float = Field(default=2, gt=0)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_workers and self.workers and self.min_workers > self.workers:
            raise ValueError(f"min_workers is {self.min_workers}, but workers, the most to use, is {self.workers}")
        return self
