"""One trial: an ordinary run, trained from rung to rung.

Between rungs nothing of the trial is running, so stopping it leaves no worker or placement group behind.
"""

import dataclasses
import math
import traceback
from contextlib import suppress
from dataclasses import dataclass
from threading import Event

from raycipe.data.dataset import Dataset
from raycipe.errors import Diverged, Stopped, UserError
from raycipe.runs.checkpoints import ranked
from raycipe.storage.retry import without_retries
from raycipe.storage.store import Store
from raycipe.sweeps.config import SweepConfig
from raycipe.sweeps.records import FULL, LOSS_PREFIX, SweepFolder, Trial, TrialStatus
from raycipe.training.config import RunConfig
from raycipe.training.job import Job
from raycipe.training.monitor import log_to_mlflow
from raycipe.training.placement import Placement
from raycipe.training.start import open_job
from raycipe.training.train import run_job


@dataclass(frozen=True)
class Report:
    status: TrialStatus
    progress: int = FULL
    value: float | None = None
    steps: int | None = None
    message: str = ""


def run_config(config: SweepConfig, trial: Trial) -> RunConfig:
    tried = config.base.override({**trial.params, "name": trial.run})
    return tried.override({"seed": tried.seed + trial.repeat})


def rungs(config: SweepConfig) -> list[int]:
    """Where ASHA compares trials."""
    first, factor = round(config.asha.grace * FULL), config.asha.reduction_factor
    every = (first * factor**power for power in range(FULL.bit_length()))
    return [rung for rung in every if rung < FULL] if config.asha.enabled else []


def settling_step(job: Job) -> int:
    """When every annealed value has reached its final one."""
    schedules = job.config.task_type.schedules(job.config.model).values()
    return max((schedule.settles_at(job.clock) for _, schedule in schedules), default=0)


def stops(config: SweepConfig, job: Job) -> dict[int, int]:
    """The step of each rung at which this trial may be judged, and of its end."""
    earliest = settling_step(job) if config.asha.respect_annealing else 0
    steps = {rung: math.ceil(rung * job.last_step / FULL) for rung in rungs(config)}
    return {rung: step for rung, step in steps.items() if earliest <= step < job.last_step} | {FULL: job.last_step}


@dataclass(frozen=True)
class TrialSetting:
    """What all trials of a sweep share."""

    config: SweepConfig
    folder: SweepFolder
    dataset: Dataset
    store: Store
    placement: Placement | None
    """None for trials in the driver's own process."""


class TrialRunner:
    def __init__(self, setting: TrialSetting, trial: Trial) -> None:
        self.setting, self.trial, self.progress = setting, trial, trial.progress
        self.job: Job | None = None

    def advance(self, stop: Event | None = None) -> Report:
        """Train to the next rung. Only `Terminated` escapes: one bad trial must not end a sweep."""
        report = None
        try:
            report = self._attempt(stop)
            return report
        finally:
            if self.job:  # at a rung the run is paused, which says nothing of the trial
                states = {"running": "running", "pruned": "pruned", "failed": "failed"}
                log_to_mlflow(self.job, state=states.get(report.status) if report else None)

    def _attempt(self, stop: Event | None) -> Report:
        try:
            return self._advance(stop)
        except Stopped:
            return Report("pruned", steps=self._steps(), message="stopped on request")
        except Diverged as error:
            return Report("diverged", steps=self._steps(), message=str(error))
        except UserError as error:
            return Report("failed", steps=self._steps(), message=str(error))
        except Exception:
            return Report("failed", message=traceback.format_exc())

    def _steps(self) -> int | None:
        with suppress(UserError), without_retries():
            status = self.job.run.status() if self.job else None
            return status.step if status else None
        return None

    def _advance(self, stop: Event | None) -> Report:
        setting, placement = self.setting, self.setting.placement
        if self.job is None:
            on_device = {}
            if placement:
                on_device = {"cluster.threads": placement.threads, "cluster.gpus_per_worker": placement.gpus}
            # A trial may wait for the room of another, however long that trains. The sweep's driver has the limit.
            config = run_config(setting.config, self.trial).override(on_device | {"cluster.wait_minutes": None})
            self.job = open_job(config, setting.dataset, setting.store, sweep=setting.folder.name, trial=self.trial.id)
        ahead = {rung: step for rung, step in stops(setting.config, self.job).items() if rung > self.progress}
        self.progress = FULL if self.trial.repeat else min(ahead)
        segment = dataclasses.replace(self.job, stop_at=ahead[self.progress])
        self.job = dataclasses.replace(
            run_job(segment, placement if placement and placement.workers > 1 else None, stop), stop_at=None
        )

        status, metric = self.job.run.status(), setting.config.metric
        assert status is not None
        if metric.startswith(LOSS_PREFIX):
            losses = {LOSS_PREFIX + name: value for name, value in status.losses.items()}
            if metric not in losses:
                raise UserError(f"there is no training loss {metric}; there are: {', '.join(losses)}")
            value = losses[metric]
        else:
            value = ranked(status.validations, metric)[0].metrics[metric]
        if self.progress == FULL or status.state == "stopped_early":
            return Report("complete", FULL, value, status.step)
        return Report("running", self.progress, value, status.step)
