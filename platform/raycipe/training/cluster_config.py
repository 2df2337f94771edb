"""Where a run trains, and how it survives."""

from pydantic import Field

from raycipe_models.settings import Settings


class CheckpointConfig(Settings):
    every_steps: int | None = Field(default=None, ge=1)
    every_minutes: float | None = Field(default=5, gt=0)
    keep_best: int = Field(default=3, ge=1)


class ClusterConfig(Settings):
    workers: int = Field(default=1, ge=0)
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)
    cpus_per_worker: float = Field(default=1, gt=0)
    threads: int | None = Field(default=None, ge=1)
    max_failures: int = Field(default=3, ge=0)
