"""Progress in the driver. It follows the run's status in the store, wherever the workers are."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from raycipe.errors import UserError
from raycipe.runtime.patience import impatient
from raycipe.runtime.progress import Progress
from raycipe.runtime.threads import repeatedly
from raycipe.training.job import Job
from raycipe.training.mirror import mirror_to_mlflow
from raycipe.training.run import Status, Validation

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_HEADLINE_METRICS = ("bleu4", "cider", "oracle_bleu4")


class _Watcher:
    def __init__(self, job: Job, first_step: int, bars: ExitStack) -> None:
        self.job, self.bars, self.validated = job, bars, first_step
        self.progress: Progress | None = None
        self.first_step, self.is_reachable = first_step, True

    def poll(self) -> None:
        try:
            with impatient():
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
            self.progress = self.bars.enter_context(Progress("Training", status.last_step, "step", self.first_step))
        note = ", ".join(f"{name} {loss:.3g}" for name, loss in status.losses.items() if name != "total")
        self.progress.advance(status.step - self.progress.done, note)
        for validation in status.validations:
            if validation.step > self.validated:
                self.validated = validation.step
                self.progress.say(self._describe(validation))
                mirror_to_mlflow(self.job)

    def _describe(self, validation: Validation) -> str:
        names = dict.fromkeys([self.job.config.validation.metric, *_HEADLINE_METRICS])
        scores = ", ".join(f"{name} {validation.metrics[name]:.3f}" for name in names if name in validation.metrics)
        epoch = validation.step / self.job.clock.steps_per_epoch
        return f"Step {validation.step} (epoch {epoch:.3g}): validation {scores}"


@contextmanager
def watching(job: Job, first_step: int) -> Iterator[None]:
    with ExitStack() as bars:
        watcher = _Watcher(job, first_step, bars)
        with repeatedly(watcher.poll, _POLL_SECONDS):
            yield
        watcher.poll()
