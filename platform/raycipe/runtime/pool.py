"""Work spread over a Ray Data actor pool."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from raycipe.errors import UserError
from raycipe.runtime.cluster import connect, private_cores
from raycipe.runtime.resources import Capacity


def ordered_quiet_data() -> Any:
    """Ray Data's settings in this process: results in order, and no logs or progress bars of its own."""
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    return context


class _Actor:
    def __init__(self, worker_type: Callable[..., Any], arguments: tuple[Any, ...], device: str) -> None:
        self.build = lambda: worker_type(*arguments, device=device)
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


def map_on_actors(
    worker_type: Callable[..., Any],
    arguments: tuple[Any, ...],
    items: Sequence[Any],
    *,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
) -> Iterator[Any]:
    """`worker_type(*arguments, device=...)(item)` for each item, in order. Each actor builds one worker.

    By default there is an actor for every GPU that the cluster has or can get, else for every core.
    `workers=0` runs in this process, without Ray.
    """
    if not items:
        return
    if workers == 0:
        yield from map(worker_type(*arguments, device="cuda" if gpus_per_worker else "cpu"), items)
        return
    with connect():
        import ray.data

        capacity = Capacity.of_cluster()
        gpus = capacity.gpus_per_worker(gpus_per_worker)
        capacity.require(workers or 1, 1, gpus)
        fitting = capacity.workers_that_fit(1, gpus)
        most = min(len(items), workers or min(fitting, private_cores() or fitting))
        # Elsewhere the pool grows as it can, so that a busy or autoscaling cluster starts with what it has.
        least = most if workers or private_cores() else 1
        ordered_quiet_data()
        inputs = ray.data.from_items([{"item": pickle.dumps(x)} for x in items], override_num_blocks=len(items))
        with warnings.catch_warnings(action="ignore"):  # Ray deprecates `max_restarts` but has no successor yet
            outputs = inputs.map_batches(
                _Actor,
                fn_constructor_args=(worker_type, arguments, "cuda" if gpus else "cpu"),
                compute=ray.data.ActorPoolStrategy(min_size=least, max_size=most, max_tasks_in_flight_per_actor=2),
                batch_size=None,
                batch_format="pyarrow",
                num_cpus=1,
                num_gpus=gpus,
                # On one machine no node can be lost, and an actor that ran out of memory would do so again.
                max_restarts=0 if private_cores() else -1,
            )
        batch: Any
        for batch in outputs.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for result in map(pickle.loads, batch["result"].to_pylist()):
                if isinstance(result, UserError):
                    raise result
                yield result
