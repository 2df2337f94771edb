"""Waiting for room on the cluster.

The question is put as placement groups: an autoscaler adds nodes for them, and only a node that lives can grant one.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from raycipe.cluster.resources import Capacity
from raycipe.errors import UserError
from raycipe.storage.configs import WAIT_MINUTES
from raycipe.utils.threads import repeatedly

log = logging.getLogger(__name__)

_FIRST_NOTICE_SECONDS, _NOTICE_SECONDS = 5, 60
_EXTRA_WORKERS_SECONDS = 3
_GROWTH_SECONDS = 2


@dataclass(frozen=True)
class Reservation:
    """What one worker needs."""

    cpus: float
    gpus: float

    @property
    def resources(self) -> dict[str, float]:
        return {"CPU": self.cpus} | ({"GPU": self.gpus} if self.gpus else {})

    def describe(self, workers: int) -> str:
        return f"{workers} worker(s) with {self.cpus:g} CPU and {self.gpus:g} GPU each"

    def wait_for(
        self,
        least: int,
        most: int,
        minutes: float | None = WAIT_MINUTES,
        is_called_off: Callable[[], bool] = lambda: False,
    ) -> int:
        """Wait until `least` workers fit, and return how many do, up to `most`; 0 if called off. Holds nothing."""
        with ExitStack() as held:
            needed = held.enter_context(reserved([self.resources] * least))
            if not self._wait(lambda: needed.wait(1), least, minutes, is_called_off):
                return 0
            count_extra = held.enter_context(self.asking_for(most - least))
            deadline = time.monotonic() + _EXTRA_WORKERS_SECONDS
            while least + count_extra() < most and time.monotonic() < deadline:
                time.sleep(0.1)
            return least + count_extra()

    def wait_for_first(self, workers: int, minutes: float | None = WAIT_MINUTES) -> None:
        """Wait until one fits. All are asked for meanwhile, so that their nodes start side by side."""
        with self.asking_for(workers) as count_granted:

            def is_granted() -> bool:
                time.sleep(0.1)
                return count_granted() > 0

            self._wait(is_granted, 1, minutes, lambda: False)

    def _wait(
        self, is_granted: Callable[[], bool], workers: int, minutes: float | None, is_called_off: Callable[[], bool]
    ) -> bool:
        wanted = self.describe(workers)
        started, next_notice = time.monotonic(), _FIRST_NOTICE_SECONDS
        while not is_granted():
            waited = time.monotonic() - started
            if is_called_off():
                return False
            if waited >= 60 * (minutes or math.inf):
                raise UserError(
                    f"the cluster had no room for {wanted} within {minutes:g} minute(s). Its nodes now have "
                    f"{Capacity.of_live_nodes().live} in all. `ray status` shows whether other jobs hold them, nodes "
                    "fail to start, or the autoscaler has no such nodes. Run the job again when there is room"
                )
            if waited >= next_notice:
                next_notice += _NOTICE_SECONDS
                limit = f"at most {minutes:g} minute(s)" if minutes else "no limit"
                log.info("Waiting for the cluster to provide %s: %d s so far, %s", wanted, waited, limit)
        return True

    @contextmanager
    def asking_for(self, workers: int) -> Iterator[Callable[[], int]]:
        """A standing request, one worker at a time. Yields a function that counts those granted so far."""
        from ray.util import placement_group_table

        with ExitStack() as held:
            groups = [held.enter_context(reserved([self.resources])) for _ in range(workers)]
            yield lambda: sum(placement_group_table(group).get("state") == "CREATED" for group in groups)

    @contextmanager
    def growing_cluster(self, workers: int) -> Iterator[None]:
        """Keep asking for the nodes that so many workers lack, for a pool that takes up room as it appears.

        The request is dropped whenever a part is granted, since the pool needs that room. So a pool that leaves room
        unused causes no new node.
        """
        if not Capacity.of_cluster().limit:
            yield
            return
        count_granted: Callable[[], int] | None = None

        def ask() -> None:
            nonlocal count_granted
            if count_granted is None:
                missing = workers - Capacity.of_live_nodes().workers_that_fit(self.cpus, self.gpus)
                count_granted = held.enter_context(self.asking_for(int(missing))) if missing > 0 else None
            elif count_granted():
                held.close()
                count_granted = None

        with ExitStack() as held, repeatedly(ask, _GROWTH_SECONDS):
            yield


@contextmanager
def reserved(bundles: list[dict[str, float]], **options: Any) -> Iterator[Any]:
    """A placement group, granted or not."""
    from ray.util import placement_group, remove_placement_group

    group = placement_group(bundles, **options)
    try:
        yield group
    finally:
        remove_placement_group(group)
