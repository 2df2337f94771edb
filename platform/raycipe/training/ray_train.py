"""Running the loop on Ray Train workers, once. What follows a failure is decided in `recovery.py`."""

import logging
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Event
from typing import Any

import ray
import ray.train
import torch
from ray.data._internal.stats import get_or_create_stats_actor
from ray.train.v2._internal.callbacks import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
from ray.train.v2.api.config import FailureConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from raycipe.data.stream import stream_units
from raycipe.errors import user_error_in
from raycipe.runtime.aws import AwsSettings
from raycipe.runtime.cluster import environment
from raycipe.runtime.reservation import Room
from raycipe.runtime.stopping import StopFlag, flag_when, stop_on_flag
from raycipe.training.group import Group
from raycipe.training.job import Job
from raycipe.training.loop import fit
from raycipe.training.placement import Placement, check_needs
from raycipe.training.ray_backend import SIGTERM_SEEN, ProcessGroupConfig
from raycipe.training.recovery import WorkersLost

log = logging.getLogger(__name__)

_TRAIN_SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # each worker watches its own node
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


class _Trainer(DataParallelTrainer):
    """Without the helper processes that would have nothing to do, each of which takes seconds to start."""

    def _create_default_callbacks(self) -> list[Any]:
        # A driver's placement groups end with it. A sweep's trial can die while the job lives on.
        is_driver = ray.get_runtime_context().worker.mode != ray.WORKER_MODE
        idle = (DatasetsCallback, PlacementGroupCleanerCallback) if is_driver else (DatasetsCallback,)
        return [callback for callback in super()._create_default_callbacks() if not isinstance(callback, idle)]


def _work(job: Job, placement: Placement, aws: AwsSettings, flag: StopFlag) -> None:
    aws.apply()
    device = torch.device("cpu")
    if placement.gpus:
        from ray.train.torch import get_device

        torch.cuda.set_device(device := get_device())
    with stop_on_flag(flag, SIGTERM_SEEN) as stop:
        fit(job, Group.of_process_group(device, stop), placement.threads, stream_units)


def fit_on_workers(job: Job, placement: Placement, stop: Event | None = None) -> None:
    """Wait for workers, and train from the latest checkpoint until the end, a stop, or room for more workers."""
    stop, room, cluster = stop or Event(), Room(placement.cpus, placement.gpus), job.config.cluster
    least = placement.min_workers or placement.workers
    workers = room.wait_for(
        least, placement.workers, cluster.wait_minutes, lambda: stop.is_set() or job.run.is_superseded()
    )
    if not workers:
        return
    check_needs(job.config, job.run.root.parent.parent, job.dataset)
    if least < placement.workers:
        log.info("Training on %d of at most %d workers", workers, placement.workers)
    # Ray Data keeps this on the node that first asks for it, and a worker's node may go.
    get_or_create_stats_actor()
    with (
        _room_for_more(room, placement.workers - workers, cluster.grow_after_minutes) as can_grow,
        flag_when(lambda: stop.is_set() or can_grow()) as flag,
    ):
        _fit(partial(_work, job, placement, AwsSettings.of_this_process(), flag), job.run.name, workers, room)


@contextmanager
def _room_for_more(room: Room, missing: int, after_minutes: float) -> Iterator[Callable[[], bool]]:
    """Yields a function to poll. The request waits, or it could take the room of the workers that are starting."""
    due = time.monotonic() + 60 * after_minutes
    with ExitStack() as held:
        count_granted: Callable[[], int] | None = None

        def can_grow() -> bool:
            nonlocal count_granted
            if not missing or time.monotonic() < due:
                return False
            count_granted = count_granted or held.enter_context(room.asking_for(missing))
            return count_granted() > 0

        yield can_grow


def _fit(work: Callable[[], None], name: str, workers: int, room: Room) -> None:
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    no_retries: Any = FailureConfig(max_failures=0, controller_failure_limit=0, max_preemption_failures=0)
    on_interrupt = signal.getsignal(signal.SIGINT)
    # Ray Train's own files are of no use afterwards, so they stay out of the store.
    with environment(_TRAIN_SETTINGS), tempfile.TemporaryDirectory(prefix="raycipe-") as scratch:
        trainer = _Trainer(
            lambda: work(),
            backend_config=ProcessGroupConfig("nccl" if room.gpus == 1 else "gloo"),  # NCCL cannot share a GPU
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers, use_gpu=room.gpus > 0, resources_per_worker=room.resources
            ),
            run_config=ray.train.RunConfig(
                name=name,
                storage_path=scratch,
                failure_config=no_retries,
            ),
        )
        try:
            trainer.fit()
        except SystemExit:  # Ray Train's own handler of Ctrl-C would exit as if all were well
            raise KeyboardInterrupt from None
        except ray.train.TrainingFailedError as failure:
            # After a timeout another job has taken the room, and the next start waits for it again.
            if not isinstance(getattr(failure, "controller_failure", None), WorkerGroupStartupTimeoutError):
                raise _cause_of(failure) from failure
        finally:
            if signal.getsignal(signal.SIGINT) is not on_interrupt:
                signal.signal(signal.SIGINT, on_interrupt)


def _cause_of(failure: Exception) -> Exception:
    errors = list(getattr(failure, "worker_failures", {}).values())
    if mistake := next(filter(None, map(user_error_in, errors)), None):
        return mistake
    raised = [error._base_exc for error in errors if hasattr(error, "_base_exc")]
    # The others' errors only echo a death.
    summary = repr(raised[0])[:300] if raised and len(raised) == len(errors) else "a worker or its node died"
    return WorkersLost(f"{summary}\n{failure}")
