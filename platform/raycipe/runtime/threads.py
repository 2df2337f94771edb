"""Work beside the main thread."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


@contextmanager
def repeatedly(action: Callable[[], object], seconds: float) -> Iterator[None]:
    """Call `action` at this interval for as long as the block runs."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def ahead(items: Iterable[T], depth: int, set_up: Callable[[], object] | None = None) -> Iterator[T]:
    """The same items and errors in the same order, made up to `depth` early on a thread that first calls `set_up`."""
    source = iter(items)
    end: Any = object()
    thread = ThreadPoolExecutor(1, initializer=set_up)
    try:
        coming = deque(thread.submit(next, source, end) for _ in range(depth))
        while (item := coming.popleft().result()) is not end:
            coming.append(thread.submit(next, source, end))
            yield item
    finally:
        thread.shutdown(wait=False, cancel_futures=True)
