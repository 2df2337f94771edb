"""What a cluster has or can get, against what a job asks for."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from raycipe.errors import UserError

_UNLIMITED = 1_000_000


@dataclass(frozen=True)
class NodeGroup:
    cpus: float
    gpus: float
    count: int = 1


@dataclass(frozen=True)
class Capacity:
    groups: Sequence[NodeGroup]

    @classmethod
    def of_cluster(cls) -> Self:
        """The autoscaler's limits if there is one, else the live nodes."""
        from ray._private.state import state

        scaling = state.get_cluster_config()
        groups = scaling.node_group_configs if scaling else ()
        limits = cls._of((group.resources, _UNLIMITED if group.max_count < 0 else group.max_count) for group in groups)
        # The autoscaler of a fixed list of machines is not told their resources.
        return max(limits, cls.of_live_nodes(), key=lambda each: (each.gpus, each.cpus))

    @classmethod
    def of_live_nodes(cls) -> Self:
        import ray

        return cls._of((node["Resources"], 1) for node in ray.nodes() if node["Alive"])

    @classmethod
    def _of(cls, groups: Iterable[tuple[Mapping[str, float], int]]) -> Self:
        return cls([NodeGroup(resources.get("CPU", 0), resources.get("GPU", 0), count) for resources, count in groups])

    @property
    def cpus(self) -> float:
        return sum(group.cpus * group.count for group in self.groups)

    @property
    def gpus(self) -> float:
        return sum(group.gpus * group.count for group in self.groups)

    def gpus_per_worker(self, asked: float | None) -> float:
        """Unless asked otherwise, one where the cluster has or can get any."""
        return float(self.gpus > 0) if asked is None else asked

    def workers_that_fit(self, cpus: float, gpus: float, spare_cpus: float = 0) -> int:
        def on_one_node(group: NodeGroup) -> int:
            by_gpus = group.gpus * math.floor(1 / gpus) if 0 < gpus < 1 else group.gpus / gpus if gpus else math.inf
            return math.floor(min(group.cpus / cpus, by_gpus))

        placed = sum(on_one_node(group) * group.count for group in self.groups)
        return max(0, min(placed, math.floor((self.cpus - spare_cpus) / cpus)))

    def require(self, workers: int, cpus: float, gpus: float, spare_cpus: float = 0) -> None:
        fitting = self.workers_that_fit(cpus, gpus, spare_cpus)
        if workers > fitting:
            spare = f", and {spare_cpus:g} CPU besides" if spare_cpus else ""
            raise UserError(
                f"the job needs {workers} worker(s) with {cpus:g} CPU and {gpus:g} GPU each{spare}, but the "
                f"cluster has at most {self.cpus:g} CPU and {self.gpus:g} GPU, where {fitting} such workers fit. "
                "Lower --workers or --gpus-per-worker, or use a larger cluster"
            )
