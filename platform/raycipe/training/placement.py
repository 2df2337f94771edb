"""What each training worker gets of the cluster."""

from dataclasses import dataclass

from raycipe.runtime.cluster import private_cores
from raycipe.runtime.resources import Capacity
from raycipe.training.config import RunConfig

READER_CPUS = 1
"""With every CPU held by a worker, Ray Data could not read, and training would wait for ever."""
TRIAL_DRIVER_CPUS = 0.01
"""A multi-worker trial's own process only waits for its workers."""


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: float
    gpus: float
    threads: int


def _needs(config: RunConfig, capacity: Capacity) -> tuple[int, float, float]:
    cluster = config.cluster
    gpus = capacity.gpus_per_worker(cluster.gpus_per_worker)
    return max(1, cluster.workers), cluster.cpus_per_worker, gpus


def _spare_cpus(workers: int, trials: int) -> float:
    return READER_CPUS + TRIAL_DRIVER_CPUS * trials * (workers > 1)


def place(config: RunConfig, trials_at_once: int = 0) -> Placement:
    """For one run, or for a sweep's trials. Needs a connection to Ray. Refuses what the cluster can never give."""
    capacity, cores = Capacity.of_cluster(), private_cores()
    workers, cpus, gpus = _needs(config, capacity)
    all_workers = workers * max(1, trials_at_once)
    capacity.require(all_workers, cpus, gpus, _spare_cpus(workers, trials_at_once))
    fair_share = cores // all_workers if cores else int(cpus)
    return Placement(workers, cpus, gpus, config.cluster.threads or max(1, fair_share))


def trials_that_fit(config: RunConfig) -> int:
    """At least 1, so that `place` is the one to refuse."""
    capacity = Capacity.of_cluster()
    workers, cpus, gpus = _needs(config, capacity)
    at_most = capacity.workers_that_fit(cpus, gpus) // workers
    fitting = capacity.workers_that_fit(cpus, gpus, _spare_cpus(workers, at_most))
    return max(1, min(fitting, private_cores() or fitting) // workers)
