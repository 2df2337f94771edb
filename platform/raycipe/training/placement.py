"""What each training worker gets of the cluster."""

from dataclasses import dataclass

from raycipe.data.dataset import Dataset
from raycipe.data.prepare import Preparation
from raycipe.runtime.cluster import private_cores
from raycipe.runtime.location import Location
from raycipe.runtime.preflight import preflight
from raycipe.runtime.resources import Capacity
from raycipe.training.config import RunConfig

READER_CPUS = 0
"""A reader shares its worker's CPUs."""
TRIAL_DRIVER_CPUS = 0.01
"""A multi-worker trial's own process only waits for its workers."""


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: float
    gpus: float
    threads: int
    min_workers: int | None = None
    """The run carries on with as few as these."""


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
    runs, least = max(1, trials_at_once), min(workers, config.cluster.min_workers or workers)
    capacity.require(least * runs, cpus, gpus, _spare_cpus(workers, trials_at_once))
    fair_share = cores // (workers * runs) if cores else int(cpus)
    return Placement(workers, cpus, gpus, config.cluster.threads or max(1, fair_share), least)


def trials_that_fit(config: RunConfig) -> int:
    """At least 1, so that `place` is the one to refuse."""
    capacity = Capacity.of_cluster()
    workers, cpus, gpus = _needs(config, capacity)
    at_most = capacity.workers_that_fit(cpus, gpus) // workers
    fitting = capacity.workers_that_fit(cpus, gpus, _spare_cpus(workers, at_most))
    return max(1, min(fitting, private_cores() or fitting) // workers)


def check_needs(config: RunConfig, store: Location, data: Dataset | Preparation, *, nodes: bool = True) -> None:
    """The checks before training, for a run or a sweep."""
    reads = [data.root] if isinstance(data, Dataset) else []
    preflight(writes=[store], reads=reads, java=config.validation.metric.endswith("meteor"), nodes=nodes)
