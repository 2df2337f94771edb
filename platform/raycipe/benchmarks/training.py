"""The cases `overhead` and `scaling`: real GEPSAN runs on Ray Train. A round is an epoch, so each is the same work."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from threading import Event
from typing import Any, TypeVar

import ray
import torch

from raycipe.benchmarks.config import BenchmarkConfig, Case
from raycipe.benchmarks.machine import seconds_of, torch_threads
from raycipe.benchmarks.models import TrainingStep
from raycipe.benchmarks.scratch import kind_of, write_dataset
from raycipe.benchmarks.workloads import WORKLOADS
from raycipe.cluster.stopping import stop_on_sigterm
from raycipe.data.dataset import Dataset, rebatch
from raycipe.data.plan import Position
from raycipe.errors import Terminated, UserError, WorkersDied, WorkersLost
from raycipe.runs.recording import read_metrics
from raycipe.runs.run import Status
from raycipe.storage.store import Store
from raycipe.training.config import RunConfig
from raycipe.training.job import Job, plan_for
from raycipe.training.monitor import watching
from raycipe.training.placement import place
from raycipe.training.ray_train import fit_on_workers
from raycipe.training.start import open_job
from raycipe.utils.threads import repeatedly

T = TypeVar("T")

_WORKLOAD = WORKLOADS["gepsan"]
_ROUND_SECONDS = 6
_FEWEST_STEPS, _MOST_STEPS = 2, 200
_NEVER = 10**9
_SPARE_EPOCHS = 10
"""Planned but not run, so that shards are still being read while the last round is timed."""
_POLL_SECONDS = 2


class TrainingCases:
    """Both cases share their data and the run on one worker. Needs a connection to Ray."""

    def __init__(self, options: BenchmarkConfig, store: Store) -> None:
        self.options, self.store = options, store
        self.config = options.run_config(_WORKLOAD.task).override(
            {
                "train.epochs": 1 + options.repeats,
                "validation.every_steps": _NEVER,
                "checkpoint.every_minutes": None,
                "cluster.threads": options.threads,
                "cluster.cpus_per_worker": options.threads,
                "cluster.gpus_per_worker": 0 if options.device == "cpu" else None,
            }
        )

    def overhead(self) -> Case:
        precision, bare = self._as_a_worker(_bare_rounds, self._dataset)
        rounds = list(zip(self._on_one_worker, bare, strict=True))
        return Case.of_rounds("overhead", "bare in-memory loop", "recipes/s", rounds, precision, **self._details())

    def scaling(self) -> Case:
        workers = self.options.workers
        place(self.config.override({"cluster.workers": workers}))  # refuses too many before any long work
        rounds = list(zip(self._on_workers(workers), self._on_one_worker, strict=True))
        return Case.of_rounds("scaling", "one worker", "recipes/s", rounds, workers=workers, **self._details())

    def _details(self) -> dict[str, Any]:
        return {
            "store": kind_of(self.store),
            "preset": self.config.preset,
            "batch_size": self.config.train.batch_size,
            "recipes_a_round": self._dataset.size("train"),
            "gpus_a_worker": place(self.config).gpus,
        }

    def _as_a_worker(self, function: Callable[..., T], *arguments: Any) -> T:
        """In a Ray task with a training worker's resources and settings."""
        placement = place(self.config)
        remote = ray.remote(num_cpus=placement.cpus, num_gpus=placement.gpus, max_calls=1)(function)
        return ray.get(remote.remote(self.config, torch.device("cuda" if placement.gpus else "cpu"), *arguments))

    @cached_property
    def _dataset(self) -> Dataset:
        if self.options.recipes:
            return write_dataset(_WORKLOAD, self.options.recipes, self.store)
        steps = min(max(round(_ROUND_SECONDS / self._as_a_worker(_step_seconds)), _FEWEST_STEPS), _MOST_STEPS)
        return write_dataset(_WORKLOAD, steps * self.config.train.batch_size, self.store)

    @cached_property
    def _on_one_worker(self) -> list[float]:
        return self._on_workers(1)

    def _on_workers(self, workers: int) -> list[float]:
        """The speeds that the run itself logs, but for its first epoch."""
        steps, epochs = plan_for(self.config, self._dataset).steps_per_epoch, self.config.train.epochs
        config = self.config.override(
            {
                "name": f"on-{workers}",
                "data.source": self._dataset.name,
                "train.epochs": epochs + _SPARE_EPOCHS,
                "train.log_every": steps,
                "cluster.workers": workers,
            }
        )
        job = open_job(config, self._dataset, self.store)
        _run_until(job, epochs * steps)
        return [line["records_per_second"] for line in read_metrics(job.run) if line["kind"] == "train"][1:epochs]


def _run_until(job: Job, step: int) -> None:
    stop = Event()

    def stop_if_there() -> None:
        with suppress(UserError):  # the watcher reports a store that fails
            if (status := job.run.status()) and status.step >= step:
                stop.set()

    try:
        with stop_on_sigterm(stop), watching(job, 0), repeatedly(stop_if_there, _POLL_SECONDS):
            fit_on_workers(job, place(job.config), stop)
    except WorkersLost as error:
        raise WorkersDied(f"the benchmark's workers failed: {error}") from error
    status = job.run.status() or Status(attempt=job.run.attempt)
    if status.step < step:
        if stop.is_set():
            raise Terminated
        cause = status.message or "its workers were stopped, or found no room"
        raise UserError(f"the benchmark's run ended at step {status.step} of {step}: {cause}")


def _bare_step(config: RunConfig, device: torch.device) -> TrainingStep:
    task = _WORKLOAD.model(config.task_type, config.model).to(device)
    return TrainingStep(task, config.optim, config.train.precision)


def _step_seconds(config: RunConfig, device: torch.device) -> float:
    with torch_threads(config.cluster.threads or 1):
        step = _bare_step(config, device)
        batch = step.prepare(_WORKLOAD.records(config.train.batch_size, seed=0))
        return min(seconds_of(lambda: step(batch), device) for _ in range(2))


def _bare_rounds(config: RunConfig, device: torch.device, dataset: Dataset) -> tuple[str, list[float]]:
    """The precision, and the speed of each epoch but the first. The batches are the run's, collated beforehand."""
    plan, step = plan_for(config, dataset), _bare_step(config, device)

    def speed(epoch: int) -> float:
        stretch = (Position(epoch=epoch), plan.steps_per_epoch, 0)
        tables = (unit.read(config.model.streams) for unit in plan.units(*stretch))
        batches = list(map(step.prepare, rebatch(tables, plan.sizes(*stretch))))
        return plan.rows / seconds_of(lambda: list(map(step, batches)), device)

    with torch_threads(config.cluster.threads or 1):
        return "bfloat16" if step.updater.bfloat16 else "float32", list(map(speed, range(config.train.epochs)))[1:]
