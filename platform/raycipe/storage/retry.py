"""How long to keep trying a server that fails in a way that may pass."""

import logging
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

log = logging.getLogger(__name__)

ERROR_SECONDS = 25
"""For a server that reports errors or has never answered, where the fault is likelier to last."""
OUTAGE_SECONDS = 300
"""For a server that has answered before and is now out of reach."""
_LONGEST_PAUSE = 3
_QUIET_TRIES = 4
_RETRIES = ContextVar("retries", default=True)


@contextmanager
def without_retries() -> Iterator[None]:
    """One try only, for what is nice to have: a progress bar, or a note about a failure."""
    token = _RETRIES.set(False)
    try:
        yield
    finally:
        _RETRIES.reset(token)


@dataclass
class Backoff:
    """The retry state of one request."""

    tries: int = 0
    first_failure: float = 0

    def pause(self, seconds: float, trouble: str) -> float | None:
        """How long to sleep before the next try; None to give up."""
        self.tries += 1
        if self.tries == 1:
            self.first_failure = time.monotonic()
        if not _RETRIES.get() or time.monotonic() - self.first_failure >= seconds:
            return None
        if self.tries == _QUIET_TRIES:
            log.warning("%s; trying again for up to %d s", trouble, seconds)
        return min(_LONGEST_PAUSE, 0.1 * 2 ** min(self.tries, 10)) * random.uniform(0.5, 1)
