"""What a cluster has or can get, against what a job asks for."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

from raycipe.cluster.connection import private_cores
from raycipe.cluster.ray_internals import has_autoscaler
from raycipe.errors import UserError

log = logging.getLogger(__name__)

LIMIT_VARIABLES = ("RAYCIPE_MAX_CPUS", "RAYCIPE_MAX_GPUS")
"""Ray tells no job how far its autoscaler may go, so the cluster's files do."""
_WORKERS_WITHOUT_A_LIMIT = 8


@dataclass(frozen=True)
class Resources:
    cpus: float
    gpus: float

    def workers_that_fit(self, cpus: float, gpus: float) -> float:
        by_gpus = self.gpus * math.floor(1 / gpus) if 0 < gpus < 1 else self.gpus / gpus if gpus else math.inf
        fitting = min(self.cpus / cpus, by_gpus)
        return fitting if math.isinf(fitting) else math.floor(fitting)

    def __str__(self) -> str:
        known = {name: amount for name, amount in {"CPU": self.cpus, "GPU": self.gpus}.items() if amount < math.inf}
        return " and ".join(f"{amount:g} {name}" for name, amount in known.items()) or "a size that is not known"


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[Resources]
    """Those that are up."""
    limit: Resources | None = None
    """What the cluster can grow to, infinite where that is not known. None if it cannot grow."""

    @classmethod
    def of_cluster(cls) -> Self:
        nodes = cls.of_live_nodes().nodes
        if private_cores():
            return cls(nodes)
        declared = Resources(*map(_declared, LIMIT_VARIABLES))
        return cls(nodes, declared if min(declared.cpus, declared.gpus) < math.inf or has_autoscaler() else None)

    @classmethod
    def of_live_nodes(cls) -> Self:
        import ray

        live = (node["Resources"] for node in ray.nodes() if node["Alive"])
        return cls([Resources(each.get("CPU", 0), each.get("GPU", 0)) for each in live])

    @property
    def live(self) -> Resources:
        return Resources(sum(node.cpus for node in self.nodes), sum(node.gpus for node in self.nodes))

    @property
    def known(self) -> Resources:
        """The most that it is known to have or to be able to get."""
        live, limit = self.live, self.limit or self.live
        pairs = (live.cpus, limit.cpus), (live.gpus, limit.gpus)
        return Resources(*(now if math.isinf(most) else max(now, most) for now, most in pairs))

    def gpus_per_worker(self, asked: float | None, workers: int = 1) -> float:
        """Unless asked otherwise, one where the cluster has or can get any. A lone machine shares out what it has."""
        gpus = self.known.gpus
        if asked is not None:
            return asked
        if self.limit and math.isinf(self.limit.gpus) and not gpus:
            _warn_of_unknown_gpus()
        if len(self.nodes) == 1 and not self.limit and 0 < gpus < workers:
            return 10_000 // math.ceil(workers / gpus) / 10_000  # Ray counts in ten-thousandths
        return float(gpus > 0)

    def workers_that_fit(self, cpus: float, gpus: float) -> float:
        """Once the cluster has grown as far as it can; infinite if that is not known."""
        now = sum(node.workers_that_fit(cpus, gpus) for node in self.nodes)
        return max(now, self.limit.workers_that_fit(cpus, gpus) if self.limit else 0)

    def default_workers(self, cpus: float, gpus: float) -> int:
        """One for every GPU that the cluster has or can get, else for every core."""
        fitting = self.workers_that_fit(cpus, gpus)
        if math.isinf(fitting):
            fitting = max(_WORKERS_WITHOUT_A_LIMIT, Capacity(self.nodes).workers_that_fit(cpus, gpus))
        return int(min(fitting, private_cores() or fitting))

    def require(self, workers: int, cpus: float, gpus: float) -> None:
        fitting = self.workers_that_fit(cpus, gpus)
        if workers > fitting:
            source = f" (by {' and '.join(LIMIT_VARIABLES)})" if self.limit else ""
            raise UserError(
                f"the job needs {workers} worker(s) with {cpus:g} CPU and {gpus:g} GPU each, but the cluster has at "
                f"most {self.limit or self.live}{source}, where {fitting:g} such workers fit. "
                "Lower --workers or --gpus-per-worker, or use a larger cluster"
            )


def _declared(variable: str) -> float:
    text = os.environ.get(variable, "").strip()
    if text and not text.isdecimal():
        raise UserError(f"{variable} is {text!r}: set it to the whole number that the cluster can grow to, or unset it")
    return int(text) if text else math.inf


@cache
def _warn_of_unknown_gpus() -> None:
    log.warning(
        "No GPU is up, and Ray does not tell whether this cluster can add any, so workers get CPUs only. Give "
        "--gpus-per-worker, or set RAYCIPE_MAX_GPUS on the head"
    )
