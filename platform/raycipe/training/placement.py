"""What each training worker gets of the cluster."""

import logging
from dataclasses import dataclass

from raycipe.cluster.checks import preflight
from raycipe.cluster.connection import private_cores
from raycipe.cluster.resources import Capacity
from raycipe.data.dataset import Dataset
from raycipe.data.preparation.prepare import Preparation
from raycipe.storage.location import Location
from raycipe.training.config import RunConfig

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: float
    gpus: float
    threads: int
    min_workers: int | None = None
    """The run carries on with as few as these."""


def place(config: RunConfig, trials_at_once: int = 1) -> Placement:
    """For one run, or for a sweep's trials. Needs a connection to Ray. Refuses what the cluster can never give."""
    capacity, cores, cluster = Capacity.of_cluster(), private_cores(), config.cluster
    workers, cpus = max(1, cluster.workers), cluster.cpus_per_worker
    least = min(workers, cluster.min_workers or workers)
    gpus = capacity.gpus_per_worker(cluster.gpus_per_worker, least * trials_at_once)
    capacity.require(least * trials_at_once, cpus, gpus)
    if cluster.gpus_per_worker is None and 0 < gpus < 1:
        log.info("There are more workers than GPUs, so each gets %.2g of one", gpus)
    fair_share = cores // (workers * trials_at_once) if cores else int(cpus)
    return Placement(workers, cpus, gpus, cluster.threads or max(1, fair_share), least)


def trials_that_fit(config: RunConfig) -> int:
    """At least 1, so that `place` is the one to refuse."""
    capacity, cluster = Capacity.of_cluster(), config.cluster
    gpus = capacity.gpus_per_worker(cluster.gpus_per_worker)
    return max(1, capacity.default_workers(cluster.cpus_per_worker, gpus) // max(1, cluster.workers))


def check_needs(config: RunConfig, store: Location, data: Dataset | Preparation, placement: Placement | None) -> None:
    """The checks before training, for a run or a sweep. With no placement, no node is asked."""
    preflight(
        writes=[store],
        reads=[data.root] if isinstance(data, Dataset) else [],
        java=config.validation.metric.endswith("meteor"),
        gpus=placement.gpus if placement else 0,
        nodes=placement is not None,
    )
