"""Work beside the main thread."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
_THREADS = 8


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


def map_in_threads(function: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> Iterator[ResultT]:
    """In order. Unlike `Executor.map`, it reads only a little ahead in `items`."""
    with ThreadPoolExecutor(_THREADS) as threads:
        running: deque[Future[ResultT]] = deque()
        for item in items:
            running.append(threads.submit(function, item))
            if len(running) > 2 * _THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
