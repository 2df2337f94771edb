"""One config on several seeds. Each seed is an ordinary run, and together they form a named group."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import fmean, stdev
from threading import Event, Lock

from raycipe.cluster.connection import connect, environment
from raycipe.cluster.stopping import stop_on_sigterm
from raycipe.data.dataset import Dataset
from raycipe.errors import Stopped, Terminated, UserError
from raycipe.runs.run import Run
from raycipe.storage.store import StoreLike, checked_name, fresh_name, open_store
from raycipe.training.config import RunConfig
from raycipe.training.outcome import RunResult
from raycipe.training.placement import check_needs, place, trials_that_fit
from raycipe.training.start import check_same_settings, open_job
from raycipe.training.train import find_training_data, train_job

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SeedsResult:
    group: str
    seeds: list[int]
    runs: list[RunResult]
    mean: dict[str, float]
    """Of the best checkpoints' validation scores."""
    deviation: dict[str, float]
    """The sample standard deviation; empty for one seed."""


def train_seeds(config: RunConfig, seeds: Sequence[int], store: StoreLike = None) -> SeedsResult:
    """Train or resume `NAME-seed-N` for each seed, as many at once as the cluster holds."""
    if isinstance(seeds, str) or not seeds or len(set(seeds)) < len(seeds):
        raise UserError(f"the seeds must be different whole numbers, such as 0 1 2, not {seeds}")
    store, group = open_store(store), config.name or fresh_name(config.task)
    config, data = find_training_data(config, store)
    configs = [config.override({"seed": n, "name": checked_name(f"{group}-seed-{n}", "run")}) for n in seeds]
    for each in configs:
        if (run := Run.named(str(each.name), store)).exists():
            check_same_settings(each, run)
            if run.record().group != group:  # the group's name would silently leave it out
                raise UserError(f"the run {run.name} exists, and was not trained with --seeds: choose another --name")
    if other := next((run for run in Run.of_group(group, store)), None):  # a seed that is added later must match too
        check_same_settings(config.override({"seed": other.record().config["seed"]}), other)
    with ExitStack() as stack:
        placement, at_once = None, 1
        if config.cluster.workers:
            from raycipe.cluster.worker_group import TRAIN_SETTINGS

            stack.enter_context(connect())
            stack.enter_context(environment(TRAIN_SETTINGS))  # or one run's end would unset them for the others
            at_once = min(len(seeds), trials_that_fit(config))
            placement = place(config, at_once)
        check_needs(config, store.root, data, placement)
        dataset, opening = data if isinstance(data, Dataset) else data.run(), Lock()
        is_stopped = Event()
        log.info("Group %s: %d seed(s), %d at a time", group, len(seeds), at_once)

        def train_one(own: RunConfig, stop: Event) -> RunResult:
            if stop.is_set():
                raise Terminated
            if is_stopped.is_set():  # a seed that waits has no run yet, so it cannot be asked to stop
                raise Stopped({})
            with opening:  # new weights are drawn from torch's one generator
                job = open_job(own, dataset, store, group=group)
            try:
                return train_job(job, placement, store, stop)
            except Stopped:
                is_stopped.set()
                raise

        runs = _each(train_one, configs, at_once, group)
    scores = {name: [run.metrics[name] for run in runs] for name in runs[0].metrics if _all_have(runs, name)}
    deviation = {name: stdev(values) for name, values in scores.items() if len(runs) > 1}
    return SeedsResult(group, list(seeds), runs, {name: fmean(values) for name, values in scores.items()}, deviation)


def _all_have(runs: Sequence[RunResult], metric: str) -> bool:
    return all(metric in run.metrics for run in runs)


def _each(
    train: Callable[[RunConfig, Event], RunResult], configs: Sequence[RunConfig], at_once: int, group: str
) -> list[RunResult]:
    """One seed's failure or stop leaves those training that have begun. A signal has them all save and end."""
    stops = [Event() for _ in configs]
    with stop_on_sigterm(Event()) as terminated, ThreadPoolExecutor(at_once, "seed") as threads:
        futures = [threads.submit(train, config, stop) for config, stop in zip(configs, stops, strict=True)]
        try:
            while wait(futures, 0.25).not_done and not terminated.is_set():
                pass
        finally:
            for stop in stops:
                stop.set()
    errors = {config.name: error for config, f in zip(configs, futures, strict=True) if (error := f.exception())}
    for error in errors.values():
        if not isinstance(error, UserError | Stopped):
            raise error
    done = [future.result() for future in futures if not future.exception()]
    if failed := [f"{name}: {error}" for name, error in errors.items() if isinstance(error, UserError)]:
        lines = "\n  ".join([*failed, *(f"{run.run} is {run.model}" for run in done)])
        raise UserError(f"not every seed of {group} was trained; --name {group} goes on with the rest:\n  {lines}")
    if errors:
        raise Stopped({"group": group, "stopped": list(errors), "models": [run.model for run in done]})
    return done
