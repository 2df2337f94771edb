"""Stages run one after another: as one streaming Ray Data pipeline of actor pools, or in this process."""

import pickle
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from math import ceil
from typing import Any

from raycipe.cluster.actors import actors_ended_afterwards, ordered_quiet_data
from raycipe.cluster.connection import private_cores
from raycipe.cluster.cuda import worker_device
from raycipe.errors import UserError, WorkersDied
from raycipe.inference.work import Message
from raycipe.storage.aws import AwsSettings

_MOST_BLOCKS = 2048
"""Ray keeps a record of each on the driver. In a larger archive, a block has several videos."""
_BYTES_AN_ACTOR = 32 << 20
"""Of chunks that wait in Ray's object store. Without a limit, decoders would fill it."""


@dataclass(frozen=True)
class Pool:
    size: int = 1
    cpus: float = 1
    gpus: float = 0


@dataclass(frozen=True)
class Stage:
    """`kind(*arguments, device=...)` is built once an actor, and turns each parcel into any number of parcels."""

    name: str
    kind: Callable[..., Callable[[Message], Iterator[Message]]]
    arguments: tuple[Any, ...]
    pool: Pool


class _Worker:
    def __init__(self, stage: Stage) -> None:
        self.name = stage.name
        self.work = stage.kind(*stage.arguments, device=worker_device(stage.pool.gpus))

    def __call__(self, message: Message) -> Iterator[Message]:
        since = time.time()
        for made in self.work(message):
            yield replace(made, spent=made.spent | {self.name: time.time() - since}, begun=made.begun or since)
            since = time.time()


def run_here(stages: Sequence[Stage], messages: Iterable[Message]) -> Iterator[Message]:
    for stage in stages:
        messages = chain.from_iterable(map(_Worker(stage), messages))
    return iter(messages)


class _Actor:
    """A `UserError` travels on as a row, since Ray would wrap it and try again."""

    def __init__(self, stage: Stage, aws: AwsSettings) -> None:
        aws.apply()
        self.worker: _Worker | UserError
        try:
            self.worker = _Worker(stage)
        except UserError as error:
            self.worker = error

    def __call__(self, block: Any) -> Iterator[Any]:
        for item in _items(block):
            try:
                for fault in (item, self.worker):
                    if isinstance(fault, UserError):
                        raise fault
                yield from (_block([made]) for made in self.worker(item))  # type: ignore[operator]
            except UserError as error:
                yield _block([error])


def _block(items: Iterable[Any]) -> Any:
    import pyarrow as pa

    return pa.table({"item": pa.array([pickle.dumps(item) for item in items], pa.large_binary())})


def _items(block: Any) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for cell in block["item"]) if len(block) else iter(())


def run_on_ray(
    stages: Sequence[Stage], messages: Iterable[Message], count: int, *, together: bool
) -> Iterator[Message]:
    """In the order in which they finish. With `together`, no work begins until all actors have started."""
    import ray.data
    from ray import exceptions

    ordered_quiet_data()
    waiting, group = iter(messages), ceil(count / _MOST_BLOCKS)
    dataset: Any = ray.data.from_blocks([_block(islice(waiting, group)) for _ in range(ceil(count / group))])
    context = dataset.context
    context.execution_options.preserve_order = False
    context.target_max_block_size = 1  # a parcel moves on as soon as it is made
    context.wait_for_min_actors_s = 1800 if together else -1
    room = _BYTES_AN_ACTOR * sum(stage.pool.size for stage in stages)
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(object_store_memory=room)
    with actors_ended_afterwards() as named:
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
            type(stage.name.title(), (_Actor,), {}),  # named for Ray's dashboard
            fn_constructor_args=(stage, AwsSettings.of_this_process()),
            compute=ActorPoolStrategy(min_size=least, max_size=pool.size, max_tasks_in_flight_per_actor=2),
            batch_size=1,
            batch_format="pyarrow",
            num_cpus=pool.cpus,
            num_gpus=pool.gpus,
            max_restarts=0,
            ray_remote_args_fn=named,
        )
