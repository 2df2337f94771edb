"""The one actor pipeline behind `prepare`, `evaluate` and `infer`: stages on Ray Data actors, or in this process."""

import logging
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import ceil
from typing import Any, Self, TypeVar

from raycipe.cluster.checks import preflight
from raycipe.cluster.connection import connect, is_connected, private_cores
from raycipe.cluster.cuda import worker_device
from raycipe.cluster.ray_internals import allow_long_pauses
from raycipe.cluster.reservation import Reservation
from raycipe.cluster.resources import Capacity
from raycipe.errors import UserError, WorkersDied
from raycipe.storage.aws import AwsSettings
from raycipe.storage.configs import WAIT_MINUTES
from raycipe.storage.location import Location
from raycipe_models.catalog import TaskFile, task_files

log = logging.getLogger(__name__)

MAX_RESTARTS = 3
"""In a row, without progress in between."""
_MOST_BLOCKS = 2048
"""Ray keeps a record of each on the driver. In a larger job, a block has several items."""
_BYTES_AN_ACTOR = 32 << 20
"""Of items that wait in Ray's object store. Without a limit, a fast stage would fill it."""

ItemT = TypeVar("ItemT")
Worker = Callable[[Any], Iterable[Any]]


@dataclass(frozen=True)
class Pool:
    size: int = 1
    cpus: float = 1
    gpus: float = 0


@dataclass(frozen=True)
class Stage:
    name: str
    build: Callable[[str], Worker]
    """Called once an actor, with its device. The worker turns each item into any number of items."""
    pool: Pool

    def worker(self) -> Worker:
        return self.build(worker_device(self.pool.gpus))


@dataclass(frozen=True)
class Actors:
    """What a job may take of the cluster, and the places that every node must reach."""

    workers: int
    """0 runs in this process, without Ray."""
    gpus: float
    """Of each worker."""
    reads: Sequence[Location] = ()
    writes: Sequence[Location] = ()
    wait_minutes: float | None = WAIT_MINUTES

    @classmethod
    @contextmanager
    def start(cls, workers: int | None, gpus_per_worker: float | None, **settings: Any) -> Iterator[Self]:
        """By default with a worker for every GPU that the cluster has or can get, else for every core."""
        with nullcontext() if workers == 0 else connect():
            gpus = gpus_per_worker or 0
            if workers != 0:
                capacity = Capacity.of_cluster()
                gpus = capacity.gpus_per_worker(gpus_per_worker, workers or 1)
                capacity.require(workers or 1, 1, gpus)
                workers = workers or capacity.default_workers(1, gpus)
            yield cls(workers or 0, gpus, **settings)

    def run(self, stages: Sequence[Stage], items: Sequence[Any], *, together: bool = False) -> Iterator[Any]:
        """In the order in which they finish. With `together`, no work begins until all actors have started."""
        if not self.workers:
            preflight(writes=self.writes, nodes=False)
            yield from run_here(stages, items)
            return
        reservation, busy = Reservation(1, self.gpus), min(self.workers, max(stage.pool.size for stage in stages))
        reservation.wait_for_first(busy, self.wait_minutes)
        preflight(writes=self.writes, reads=self.reads, gpus=self.gpus)
        with reservation.growing_cluster(busy):
            yield from _run_on_ray(stages, items, together)


def until_done(
    run: Callable[[list[ItemT]], Iterable[Any]],
    left: Callable[[], Mapping[str, ItemT]],
    progress: Callable[[], object] = lambda: None,
    cause: str = "they gave no result",
) -> Iterator[Any]:
    """Run the items that are `left`, by name, again and again for as long as they get fewer or `progress` changes.

    Ray could restart a dead actor in place, but its items would then wait for as long as it finds no room.
    """
    fruitless, items = 0, left()
    while items:
        before, reason = (len(items), progress()), cause
        try:
            yield from run(list(items.values()))
        except WorkersDied as error:
            reason = str(error)
            log.warning("A worker or its node died; going on with what is left")
        items = left()
        fruitless = fruitless + 1 if before == (len(items), progress()) else 0
        if fruitless > MAX_RESTARTS:
            raise WorkersDied(
                f"{fruitless} tries in a row got no further than {next(iter(items))}: {reason}\n"
                "What was finished is kept; try fewer --workers"
            )


def map_on_actors(
    worker_type: Callable[..., Any],
    arguments: tuple[Any, ...],
    items: Sequence[Any],
    *,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    **settings: Any,
) -> Iterator[Any]:
    """A pipeline of one stage: `worker_type(*arguments, device=...)(item)`, once for each item, in any order."""
    if not items:
        return
    left = {f"item {number}": item for number, item in enumerate(items, 1)}
    build = partial(_naming_results, worker_type, arguments)
    with Actors.start(workers, gpus_per_worker, **settings) as actors:

        def run(named: list[Any]) -> Iterator[Any]:
            pool = Pool(min(actors.workers, len(named)), 1, actors.gpus)
            return actors.run([Stage(worker_type.__name__, build, pool)], named)

        for name, result in until_done(run, lambda: {pair[0]: pair for pair in left.items()}):
            if name in left:  # Ray may run a task twice
                del left[name]
                yield result


def _naming_results(worker_type: Callable[..., Any], arguments: tuple[Any, ...], device: str) -> Worker:
    work = worker_type(*arguments, device=device)
    return lambda named: [(named[0], work(named[1]))]


def run_here(stages: Sequence[Stage], items: Iterable[Any]) -> Iterator[Any]:
    for stage in stages:
        items = chain.from_iterable(map(stage.worker(), items))
    return iter(items)


def quiet_data() -> Any:
    """Ray Data's settings in this process: no logs or progress bars of its own, and no limit on a pause."""
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # it raises every error that it logs
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    allow_long_pauses(context)
    return context


def _run_on_ray(stages: Sequence[Stage], items: Sequence[Any], together: bool) -> Iterator[Any]:
    import ray.data
    from ray import exceptions

    quiet_data()
    group = ceil(len(items) / _MOST_BLOCKS)
    dataset: Any = ray.data.from_blocks([_block(items[first : first + group]) for first in range(0, len(items), group)])
    context = dataset.context
    context.execution_options.preserve_order = False
    context.target_max_block_size = 1  # an item moves on as soon as it is made
    context.wait_for_min_actors_s = 1800 if together else -1
    memory = _BYTES_AN_ACTOR * sum(stage.pool.size for stage in stages)
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(object_store_memory=memory)
    with _actors_ended_afterwards() as named:
        for stage in stages:
            dataset = _mapped(dataset, stage, named, together)
        try:
            for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                for item in _items(block):
                    if isinstance(item, UserError):
                        raise item
                    yield item
        except (exceptions.RayActorError, exceptions.ObjectLostError, exceptions.OutOfMemoryError) as error:
            raise WorkersDied(f"a worker died, as happens when memory runs out. Ray reports: {error}") from error


def _mapped(dataset: Any, stage: Stage, named: Callable[[], dict[str, Any]], together: bool) -> Any:
    from ray.data import ActorPoolStrategy

    pool = stage.pool
    # Elsewhere a pool grows as it can, so that a busy or autoscaling cluster starts with what it has.
    least = pool.size if together or private_cores() else 1
    with warnings.catch_warnings(action="ignore"):  # Ray deprecates the last two, with no successor yet
        return dataset.map_batches(
            type(stage.name, (_Actor,), {}),  # named for Ray's dashboard
            fn_constructor_args=(stage, AwsSettings.of_this_process(), list(task_files().values())),
            compute=ActorPoolStrategy(min_size=least, max_size=pool.size, max_tasks_in_flight_per_actor=2),
            batch_size=1,  # Ray refuses None with GPUs
            batch_format="pyarrow",
            num_cpus=pool.cpus,
            num_gpus=pool.gpus,
            max_restarts=0,
            ray_remote_args_fn=named,
        )


@contextmanager
def _actors_ended_afterwards() -> Iterator[Callable[[], dict[str, Any]]]:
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
    """An error travels on as an item, since Ray would wrap it and try again, or take it for the actor's death."""

    def __init__(self, stage: Stage, aws: AwsSettings, tasks: Sequence[TaskFile]) -> None:
        aws.apply()
        self.worker: Worker | Exception
        try:
            for task in tasks:
                task.use()
            self.worker = stage.worker()
        except Exception as error:
            self.worker = error

    def __call__(self, block: Any) -> Iterator[Any]:
        for item in _items(block):
            try:
                if isinstance(item, UserError):
                    raise item
                if isinstance(self.worker, Exception):
                    raise self.worker
                yield from (_block([made]) for made in self.worker(item))
            except UserError as error:
                yield _block([error])


def _block(items: Iterable[Any]) -> Any:
    import pyarrow as pa

    return pa.table({"item": pa.array([pickle.dumps(item) for item in items], pa.large_binary())})


def _items(block: Any) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for cell in block["item"]) if len(block) else iter(())
