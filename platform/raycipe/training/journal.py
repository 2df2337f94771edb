"""All that the leading worker writes as it goes: status, metrics and checkpoints. Training does not wait for it."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from raycipe.runtime.location import NotFound
from raycipe.training.metric_logs import METRICS_FILE, METRICS_FORMAT, Entry, MetricLogs, sound_lines
from raycipe.training.run import Run, Status

__all__ = ["METRICS_FILE", "METRICS_FORMAT", "Journal", "read_metrics"]

_STATUS_SECONDS = 1
_METRICS_SECONDS = 60


def read_metrics(run: Run) -> list[dict[str, Any]]:
    file = run.root / METRICS_FILE
    try:
        return list(sound_lines(file.read_bytes().splitlines(), file))
    except NotFound:
        return []


class Journal:
    """One thread writes, in order, with at most one status and one checkpoint in hand.

    Its errors, being fenced out among them, are raised by the next call.
    """

    def __init__(self, run: Run, status: Status) -> None:
        self.run, self.status = run, status
        self._logs = MetricLogs(run, status.step)
        self._entries: list[Entry] = []
        self._failure: Exception | None = None
        self._writer = ThreadPoolExecutor(1, "journal")
        self._metrics_written = self._status_written = time.monotonic()
        self._routine = self._checkpoint = self._submit(metrics=False)
        self.wait()

    def record(self, kind: str, step: int, values: Mapping[str, float]) -> None:
        self._entries.append(Entry(kind, step, time.time(), dict(values)))

    def tick(self, step: int) -> None:
        self.status.step = step
        if self._checkpoint.done():
            self._checkpoint.result()
        if time.monotonic() - self._status_written >= _STATUS_SECONDS and self._routine.done():
            self._routine.result()
            self._routine = self._submit(metrics=time.monotonic() - self._metrics_written >= _METRICS_SECONDS)

    def commit(self, save_checkpoint: Callable[[], None]) -> None:
        """The metrics so far, then the checkpoint, then the status as it is now."""
        self.wait_for_checkpoint()
        self._checkpoint = self._submit(metrics=True, save_checkpoint=save_checkpoint)

    def wait_for_checkpoint(self) -> None:
        self._checkpoint.result()

    def wait(self) -> None:
        self._checkpoint.result()
        self._routine.result()

    def write_status(self) -> None:
        self.wait()
        self._submit(metrics=False).result()

    def flush(self) -> None:
        self.wait()
        self._submit(metrics=True).result()

    def close(self) -> None:
        """A checkpoint on its way is finished even after an error in training, which makes it all the more useful."""
        self._writer.shutdown()
        self._logs.close()

    def _submit(self, *, metrics: bool, save_checkpoint: Callable[[], None] | None = None) -> Future[None]:
        entries, self._entries, status = self._entries, [], self.status.model_copy(deep=True)
        self._status_written = time.monotonic()
        if metrics:
            self._metrics_written = time.monotonic()

        def write() -> None:
            if self._failure:  # a failing store is slow to say so, and once is enough
                raise self._failure
            try:
                self._logs.add(entries)
                if metrics:
                    self._logs.upload()
                if save_checkpoint:
                    save_checkpoint()
                self.run.set_status(status)
            except Exception as error:
                self._failure = error
                raise

        return self._writer.submit(write)
