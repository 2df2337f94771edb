"""Asking work to save and end: by SIGTERM, from the driver to its workers, or by Ray's notice that a node will go."""

import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from raycipe.runtime.threads import repeatedly

_POLL_SECONDS = 0.25
_WORKER_POLL_SECONDS = 1.0
"""Each look is two requests to the head node, from every worker."""


@contextmanager
def stop_on_sigterm(stop: threading.Event) -> Iterator[threading.Event]:
    """SIGTERM sets the event and no longer ends the process. Only the main thread can arrange that."""
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return
    before = signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        yield stop
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)


@dataclass(frozen=True)
class StopFlag:
    """A flag in the Ray cluster that any of its processes can see."""

    key: str

    def is_set(self) -> bool:
        from ray.experimental import internal_kv

        return internal_kv._internal_kv_exists(self.key)


@contextmanager
def flag_when(condition: Callable[[], bool]) -> Iterator[StopFlag]:
    """For a driver: a flag that is set once the condition holds."""
    from ray.experimental import internal_kv

    flag = StopFlag(f"raycipe-stop-{uuid.uuid4().hex}")
    try:
        with repeatedly(lambda: condition() and internal_kv._internal_kv_put(flag.key, b"1"), _POLL_SECONDS):
            yield flag
    finally:
        internal_kv._internal_kv_del(flag.key)


@contextmanager
def stop_on_flag(flag: StopFlag, stop: threading.Event) -> Iterator[threading.Event]:
    """For a worker: the flag sets the event, and so does the draining of its node."""
    import ray
    from ray._private.state import state

    node = ray.get_runtime_context().get_node_id()

    def look() -> None:
        if flag.is_set() or node in state.get_draining_nodes():
            stop.set()

    look()
    with repeatedly(look, _WORKER_POLL_SECONDS):
        yield stop
