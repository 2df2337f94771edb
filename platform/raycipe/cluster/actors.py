"""Work spread over a Ray Data actor pool."""

import logging
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from raycipe.cluster.checks import preflight
from raycipe.cluster.connection import connect, is_connected, private_cores
from raycipe.cluster.cuda import worker_device
from raycipe.cluster.ray_internals import allow_long_pauses
from raycipe.cluster.reservation import WAIT_MINUTES, Reservation
from raycipe.cluster.resources import Capacity
from raycipe.errors import UserError, WorkersDied
from raycipe.storage.aws import AwsSettings
from raycipe.storage.location import Location

log = logging.getLogger(__name__)

MAX_RESTARTS = 3
"""In a row, without a result in between."""


def ordered_quiet_data() -> Any:
    """Ray Data's settings in this process: results in order, and no logs or progress bars of its own."""
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # it raises every error that it logs
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    allow_long_pauses(context)
    return context


@contextmanager
def actors_ended_afterwards() -> Iterator[Callable[[], dict[str, Any]]]:
    """Yields a `ray_remote_args_fn`. Ray Data leaves the actors of a failed pipeline alive, holding their room."""
    import ray

    names: list[str] = []

    def named() -> dict[str, Any]:
        names.append(f"raycipe-{uuid.uuid4().hex}")
        return {"name": names[-1]}

    try:
        yield named
    finally:
        for name in names if is_connected() else ():
            with suppress(ValueError):  # it has ended already
                ray.kill(ray.get_actor(name))


class _Actor:
    def __init__(
        self, worker_type: Callable[..., Any], arguments: tuple[Any, ...], gpus: float, aws: AwsSettings
    ) -> None:
        aws.apply()
        self.build = lambda: worker_type(*arguments, device=worker_device(gpus))
        self.worker: Any = None

    def __call__(self, batch: Any) -> Any:
        import pyarrow as pa

        results = [pickle.dumps(self._result(pickle.loads(item))) for item in batch["item"].to_pylist()]
        return pa.table({"result": pa.array(results, pa.large_binary())})

    def _result(self, item: Any) -> Any:
        # Built here and not in the constructor, whose errors Ray would wrap and retry.
        try:
            if self.worker is None:
                self.worker = self.build()
            return self.worker(item)
        except UserError as error:
            return error


def pool_size(workers: int | None, gpus_per_worker: float | None) -> tuple[int, float]:
    """With each one's GPUs. By default one for every GPU that the cluster has or can get, else for every core."""
    if workers == 0:
        return 0, gpus_per_worker or 0
    capacity = Capacity.of_cluster()
    gpus = capacity.gpus_per_worker(gpus_per_worker, workers or 1)
    capacity.require(workers or 1, 1, gpus)
    return workers or capacity.default_workers(1, gpus), gpus


def map_on_actors(
    worker_type: Callable[..., Any],
    arguments: tuple[Any, ...],
    items: Sequence[Any],
    *,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    wait_minutes: float | None = WAIT_MINUTES,
    writes: Sequence[Location] = (),
    reads: Sequence[Location] = (),
) -> Iterator[Any]:
    """`worker_type(*arguments, device=...)(item)` for each item, in order. Each actor builds one worker.

    `workers=0` runs in this process, without Ray. Every node must reach the places in `writes` and `reads`.
    After the death of an actor or a node, items whose results were not yet yielded are done again.
    """
    if not items:
        return
    if workers == 0:
        preflight(writes=writes, nodes=False)
        yield from map(worker_type(*arguments, device=worker_device(gpus_per_worker or 0)), items)
        return
    with connect():
        from ray import exceptions

        most, gpus = pool_size(workers, gpus_per_worker)
        reservation = Reservation(1, gpus)
        deaths = (exceptions.RayActorError, exceptions.ObjectLostError, exceptions.OutOfMemoryError)
        done = restarts = 0
        # Ray could restart an actor in place, but its items would then wait for as long as it finds no room.
        while done < len(items):
            size = min(most, len(items) - done)
            reservation.wait_for_first(size, wait_minutes)
            preflight(writes=writes, reads=reads, gpus=gpus)
            # Elsewhere the pool grows as it can, so that a busy or autoscaling cluster starts with what it has.
            least = size if private_cores() else 1
            try:
                for result in _run_pool(worker_type, arguments, items[done:], reservation, (least, size)):
                    done, restarts = done + 1, 0
                    yield result
            except deaths as error:
                restarts += 1
                if restarts > MAX_RESTARTS:
                    raise WorkersDied(
                        f"a worker died {restarts} times in a row, as happens when memory runs out. What was "
                        f"finished is kept; try fewer --workers. Ray reports: {error}"
                    ) from error
                log.warning("A worker or its node died; going on after item %d of %d", done, len(items))


def _run_pool(
    worker_type: Callable[..., Any],
    arguments: tuple[Any, ...],
    items: Sequence[Any],
    reservation: Reservation,
    size: tuple[int, int],
) -> Iterator[Any]:
    import ray.data

    ordered_quiet_data()
    inputs = ray.data.from_items([{"item": pickle.dumps(x)} for x in items], override_num_blocks=len(items))
    with reservation.growing_cluster(size[1]), actors_ended_afterwards() as named:
        with warnings.catch_warnings(action="ignore"):  # Ray deprecates the last two, with no successor yet
            outputs = inputs.map_batches(
                _Actor,
                fn_constructor_args=(worker_type, arguments, reservation.gpus, AwsSettings.of_this_process()),
                compute=ray.data.ActorPoolStrategy(min_size=size[0], max_size=size[1], max_tasks_in_flight_per_actor=2),
                batch_size=1,  # Ray refuses None with GPUs
                batch_format="pyarrow",
                num_cpus=reservation.cpus,
                num_gpus=reservation.gpus,
                max_restarts=0,
                ray_remote_args_fn=named,
            )
        batch: Any
        for batch in outputs.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for result in map(pickle.loads, batch["result"].to_pylist()):
                if isinstance(result, UserError):
                    raise result
                yield result
