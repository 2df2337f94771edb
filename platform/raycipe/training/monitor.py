"""The driver follows a run's status in the store, to show progress and to copy the metrics to MLflow."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from raycipe.errors import UserError
from raycipe.runs.run import Status, Validation
from raycipe.runs.tracking import log_run
from raycipe.storage.configs import flatten
from raycipe.storage.retry import without_retries
from raycipe.training.config import RunConfig
from raycipe.training.job import Job
from raycipe.utils.terminal import Progress
from raycipe.utils.threads import repeatedly

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_HEADLINE_METRICS = ("bleu4", "cider", "oracle_bleu4")


def check_mlflow(config: RunConfig) -> None:
    if config.mlflow and find_spec("mlflow") is None:
        raise UserError("--mlflow needs MLflow: install Raycipe with its `mlflow` extra")


def log_to_mlflow(job: Job, model: str | None = None, state: str | None = None) -> None:
    if job.config.mlflow:
        log_run(job.run, settings=flatten(job.config.fixed_settings()), model=model, state=state)


class _Watcher:
    def __init__(self, job: Job, first_step: int, bars: ExitStack) -> None:
        self.label = job.run.name if job.run.record().group else ""  # the seeds of a group share one terminal
        self.job, self.bars, self.validated = job, bars, first_step
        self.progress: Progress | None = None
        self.first_step, self.is_reachable = first_step, True

    def poll(self) -> None:
        try:
            with without_retries():
                status = self.job.run.status()
                if status and status.attempt >= self.job.run.attempt:
                    self._show(status)
        except UserError as error:  # the workers decide whether that is the end; a bar can wait
            if self.is_reachable:
                log.warning("Progress is unknown for now: %s", error)
            self.is_reachable = False
        else:
            self.is_reachable = True

    def _show(self, status: Status) -> None:
        if self.progress is None:
            progress = Progress(self.label or "Training", status.last_step, "step", self.first_step)
            self.progress = self.bars.enter_context(progress)
        note = ", ".join(f"{name} {loss:.3g}" for name, loss in status.losses.items() if name != "total")
        self.progress.advance(status.step - self.progress.done, note)
        for validation in status.validations:
            if validation.step > self.validated:
                self.validated = validation.step
                self.progress.say(self._describe(validation))
                log_to_mlflow(self.job)

    def _describe(self, validation: Validation) -> str:
        names = dict.fromkeys([self.job.config.validation.metric, *_HEADLINE_METRICS])
        scores = ", ".join(f"{name} {validation.metrics[name]:.3f}" for name in names if name in validation.metrics)
        epoch = validation.step / self.job.clock.steps_per_epoch
        return f"{self.label}{': ' * bool(self.label)}Step {validation.step} (epoch {epoch:.3g}): validation {scores}"


@contextmanager
def watching(job: Job, first_step: int) -> Iterator[None]:
    with ExitStack() as bars:
        watcher = _Watcher(job, first_step, bars)
        with repeatedly(watcher.poll, _POLL_SECONDS):
            yield
        watcher.poll()
