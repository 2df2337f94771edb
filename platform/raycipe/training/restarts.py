"""Starting a run's workers again until it ends, however often they are lost, stopped or resized."""

import dataclasses
import logging
from collections.abc import Callable
from contextlib import suppress
from threading import Event

from raycipe.errors import Diverged, Terminated, UserError, WorkersDied, WorkersLost
from raycipe.runs.checkpoints import Checkpoint, Checkpoints
from raycipe.runs.run import Status
from raycipe.storage.retry import without_retries
from raycipe.training.job import Job

log = logging.getLogger(__name__)


def train_until_done(job: Job, start_workers: Callable[[Job], None], stop: Event) -> Job:
    """Start workers until the run is at its end. Each start after the first is an attempt of its own."""
    latest, failures, is_restart = _latest(job), 0, False
    try:
        while job.state_at(latest) == "running" and not stop.is_set():
            if is_restart:
                job = dataclasses.replace(job, run=job.run.renew())
                log.info("Resuming from step %d", latest.step)
            is_restart, loss = True, None
            try:
                start_workers(job)
            except WorkersLost as error:
                loss = error
            _raise_if_over(job)
            before, latest = latest, _latest(job)
            failures = failures * (latest.step == before.step) + (loss is not None)
            if loss and job.state_at(latest) == "running" and not stop.is_set():
                _spend_retry(job, latest, failures, loss)
    except Diverged:
        raise
    except KeyboardInterrupt:
        with suppress(UserError), without_retries():
            latest = _latest(job)
            _set_status(job, state="paused", message="interrupted", step=latest.step, validations=latest.validations)
        raise
    except Exception as error:
        with suppress(UserError), without_retries():
            _set_status(job, state="failed", message=str(error))
        raise
    state, fields = job.state_at(latest), {"step": latest.step, "validations": latest.validations}
    if state == "running":
        _set_status(job, state="paused", message="stopped on request", **fields)
        log.warning("Stopped on request. Step %d is saved, and --name %s resumes from it", latest.step, job.run.name)
        raise Terminated
    _set_status(job, state=state, message="", **fields)
    return job


def _latest(job: Job) -> Checkpoint:
    latest = Checkpoints(job.run).latest()
    assert latest is not None, "a run is given its first checkpoint when it is opened"
    return latest


def _raise_if_over(job: Job) -> None:
    job.run.check_fence()
    status = job.run.status()
    if status and status.attempt == job.run.attempt and status.state == "diverged":
        raise Diverged(status.message)


def _spend_retry(job: Job, latest: Checkpoint, failures: int, loss: WorkersLost) -> None:
    allowed = job.config.cluster.max_failures
    if failures > allowed:
        raise WorkersDied(
            f"the workers failed {failures} time(s) without a new checkpoint, and cluster.max_failures is {allowed}. "
            f"Step {latest.step} is intact, and --name {job.run.name} resumes from it. The last failure:\n{loss}"
        ) from loss
    log.warning("Workers lost (retry %d of %d): %s", failures, allowed, str(loss).partition("\n")[0])


def _set_status(job: Job, **fields: object) -> None:
    status = job.run.status() or Status(attempt=job.run.attempt)
    job.run.set_status(status.model_copy(update={"attempt": job.run.attempt, "last_step": job.last_step, **fields}))
