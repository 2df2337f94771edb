"""Running the loop on Ray Train workers, for as long as that group of workers lasts."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Event

from raycipe.cluster import ray_internals
from raycipe.cluster.connection import private_cores
from raycipe.cluster.reservation import Reservation
from raycipe.cluster.stopping import StopFlag, flag_when, stop_on_flag
from raycipe.cluster.worker_group import SIGTERM_SEEN, run_on_workers, take_device
from raycipe.data.stream import stream_units
from raycipe.storage.aws import AwsSettings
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
    if not private_cores():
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
