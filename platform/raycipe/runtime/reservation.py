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

from raycipe.errors import UserError

log = logging.getLogger(__name__)

WAIT_MINUTES = 30
_FIRST_NOTICE_SECONDS, _NOTICE_SECONDS = 5, 60
_EXTRA_WORKERS_SECONDS = 3


@dataclass(frozen=True)
class Room:
    """What one worker needs."""

    cpus: float
    gpus: float

    @property
    def resources(self) -> dict[str, float]:
        return {"CPU": self.cpus} | ({"GPU": self.gpus} if self.gpus else {})

    def wait_for(
        self,
        least: int,
        most: int,
        minutes: float | None = WAIT_MINUTES,
        is_called_off: Callable[[], bool] = lambda: False,
    ) -> int:
        """Wait until `least` workers fit, and return how many do, up to `most`; 0 if called off. Holds nothing."""
        wanted = f"{least} worker(s) with {self.cpus:g} CPU and {self.gpus:g} GPU each"
        started, next_notice = time.monotonic(), _FIRST_NOTICE_SECONDS
        with ExitStack() as held:
            needed = held.enter_context(self._asked(least))
            while not needed.wait(1):
                waited = time.monotonic() - started
                if is_called_off():
                    return 0
                if waited >= 60 * (minutes or math.inf):
                    raise UserError(
                        f"the cluster had no room for {wanted} within {minutes:g} minute(s). `ray status` shows "
                        "whether other jobs hold it or nodes fail to start. Run the job again when there is room"
                    )
                if waited >= next_notice:
                    next_notice += _NOTICE_SECONDS
                    limit = f"at most {minutes:g} minute(s)" if minutes else "no limit"
                    log.info("Waiting for the cluster to provide %s: %d s so far, %s", wanted, waited, limit)
            count_extra = held.enter_context(self.asking_for(most - least))
            deadline = time.monotonic() + _EXTRA_WORKERS_SECONDS
            while least + count_extra() < most and time.monotonic() < deadline:
                time.sleep(0.1)
            return least + count_extra()

    @contextmanager
    def asking_for(self, workers: int) -> Iterator[Callable[[], int]]:
        """A standing request, one worker at a time. Yields a function that counts those granted so far."""
        from ray.util import placement_group_table

        with ExitStack() as held:
            groups = [held.enter_context(self._asked(1)) for _ in range(workers)]
            yield lambda: sum(placement_group_table(group).get("state") == "CREATED" for group in groups)

    @contextmanager
    def _asked(self, workers: int) -> Iterator[Any]:
        from ray.util import placement_group, remove_placement_group

        group = placement_group([self.resources] * workers)
        try:
            yield group
        finally:
            remove_placement_group(group)
