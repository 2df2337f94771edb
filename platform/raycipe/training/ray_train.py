"""Running the loop on Ray Train workers until it ends, however often they are lost, stopped or resized."""

import dataclasses
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from threading import Event

from raycipe.cluster import ray_internals
from raycipe.cluster.reservation import Reservation
from raycipe.cluster.stopping import StopFlag, flag_when, stop_on_flag
from raycipe.cluster.worker_group import SIGTERM_SEEN, run_on_workers, take_device
from raycipe.data.stream import stream_units
from raycipe.errors import Diverged, Terminated, UserError, WorkersDied, WorkersLost
from raycipe.runs.checkpoints import Checkpoint, Checkpoints
from raycipe.runs.run import Status
from raycipe.storage.aws import AwsSettings
from raycipe.storage.retry import without_retries
from raycipe.training.group import Group
from raycipe.training.job import Job
from raycipe.training.loop import fit
from raycipe.training.placement import Placement, check_needs

log = logging.getLogger(__name__)


def _work(job: Job, placement: Placement, aws: AwsSettings, flag: StopFlag) -> None:
    aws.apply()
    device = take_device(placement.gpus)
    with stop_on_flag(flag, SIGTERM_SEEN) as stop:
        fit(job, Group.of_process_group(device, stop), placement.threads, stream_units)


def fit_on_workers(job: Job, placement: Placement, stop: Event | None = None) -> None:
    """Wait for workers, and train from the latest checkpoint until the end, a stop, or room for more workers."""
    stop, reservation, cluster = stop or Event(), Reservation(placement.cpus, placement.gpus), job.config.cluster
    least = placement.min_workers or placement.workers
    workers = reservation.wait_for(
        least, placement.workers, cluster.wait_minutes, lambda: stop.is_set() or job.run.is_superseded()
    )
    if not workers:
        return
    check_needs(job.config, job.run.root.parent.parent, job.dataset, placement)
    if least < placement.workers:
        log.info("Training on %d of at most %d workers", workers, placement.workers)
    ray_internals.start_data_statistics_here()
    with (
        _room_for_more(reservation, placement.workers - workers, cluster.grow_after_minutes) as can_grow,
        flag_when(lambda: stop.is_set() or can_grow()) as flag,
    ):
        run_on_workers(
            partial(_work, job, placement, AwsSettings.of_this_process(), flag), job.run.name, workers, reservation
        )


@contextmanager
def _room_for_more(reservation: Reservation, missing: int, after_minutes: float) -> Iterator[Callable[[], bool]]:
    """Yields a function to poll. The request waits, or it could take the room of the workers that are starting."""
    due = time.monotonic() + 60 * after_minutes
    with ExitStack() as held:
        count_granted: Callable[[], int] | None = None

        def can_grow() -> bool:
            nonlocal count_granted
            if not missing or time.monotonic() < due:
                return False
            count_granted = count_granted or held.enter_context(reservation.asking_for(missing))
            return count_granted() > 0

        yield can_grow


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
