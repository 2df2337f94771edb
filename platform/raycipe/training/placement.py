"""What each training worker gets of the cluster."""

from dataclasses import dataclass

from raycipe.runtime.cluster import private_cores
from raycipe.runtime.resources import Capacity
from raycipe.training.config import RunConfig

READER_CPUS = 1
"""With every CPU held by a worker, Ray Data could not read, and training would wait for ever."""


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: float
    gpus: float
    threads: int


def _needs(config: RunConfig, capacity: Capacity) -> tuple[int, float, float]:
    cluster = config.cluster
    gpus = float(capacity.gpus > 0) if cluster.gpus_per_worker is None else cluster.gpus_per_worker
    return max(1, cluster.workers), cluster.cpus_per_worker, gpus


def place(config: RunConfig, runs_at_once: int = 1) -> Placement:
    """Needs a connection to Ray. Refuses what the cluster can never give."""
    capacity, cores = Capacity.of_cluster(), private_cores()
    workers, cpus, gpus = _needs(config, capacity)
    capacity.require(workers * runs_at_once, cpus, gpus, READER_CPUS)
    fair_share = cores // (workers * runs_at_once) if cores else int(cpus)
    return Placement(workers, cpus, gpus, config.cluster.threads or max(1, fair_share))


def runs_that_fit(config: RunConfig) -> int:
    """At least 1, so that `place` is the one to refuse."""
    capacity = Capacity.of_cluster()
    workers, cpus, gpus = _needs(config, capacity)
    fitting = capacity.workers_that_fit(cpus, gpus, READER_CPUS + 0.5 * (workers > 1))
    return max(1, min(fitting, private_cores() or fitting) // workers)
