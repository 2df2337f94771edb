"""Many small reads and writes at once, as S3 answers each slowly."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
_THREADS = 8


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
