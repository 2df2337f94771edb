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


def place(config: RunConfig, runs_at_once: int = 1) -> Placement:
    """Needs a connection to Ray. Refuses what the cluster can never give."""
    cluster, capacity = config.cluster, Capacity.of_cluster()
    workers = max(1, cluster.workers)
    gpus = float(capacity.gpus > 0) if cluster.gpus_per_worker is None else cluster.gpus_per_worker
    capacity.require(workers * runs_at_once, cluster.cpus_per_worker, gpus, READER_CPUS)
    cores = private_cores()
    fair_share = cores // (workers * runs_at_once) if cores else int(cluster.cpus_per_worker)
    return Placement(workers, cluster.cpus_per_worker, gpus, cluster.threads or max(1, fair_share))
