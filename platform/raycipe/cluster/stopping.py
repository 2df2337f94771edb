"""Asking work to save and end: by SIGTERM, from the driver to its workers, or by Ray's notice that a node will go."""

import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from raycipe.cluster.connection import on_node
from raycipe.cluster.ray_internals import is_draining
from raycipe.utils.threads import repeatedly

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


class _Flag:
    value = False

    def set(self) -> None:
        self.value = True

    def is_set(self) -> bool:
        return self.value


@dataclass(frozen=True)
class StopFlag:
    """A flag that any process of the job can see: an actor of this name, beside the driver."""

    name: str

    def is_set(self) -> bool:
        import ray

        try:
            return bool(ray.get(ray.get_actor(self.name).is_set.remote()))
        except (ValueError, ray.exceptions.RayActorError):  # it has ended with its driver
            return True


@contextmanager
def flag_when(condition: Callable[[], bool]) -> Iterator[StopFlag]:
    """For a driver: a flag that is set once the condition holds."""
    import ray

    flag, here = StopFlag(f"raycipe-stop-{uuid.uuid4().hex}"), ray.get_runtime_context().get_node_id()
    kind: Any = ray.remote(_Flag)
    actor = kind.options(name=flag.name, num_cpus=0, scheduling_strategy=on_node(here)).remote()
    try:
        with repeatedly(lambda: condition() and actor.set.remote(), _POLL_SECONDS):
            yield flag
    finally:
        ray.kill(actor)


@contextmanager
def stop_on_flag(flag: StopFlag, stop: threading.Event) -> Iterator[threading.Event]:
    """For a worker: the flag sets the event, and so does the draining of its node."""
    import ray

    node = ray.get_runtime_context().get_node_id()

    def look() -> None:
        if flag.is_set() or is_draining(node):
            stop.set()

    look()
    with repeatedly(look, _WORKER_POLL_SECONDS):
        yield stop
