"""All that the leading worker writes as it goes: status, metrics and checkpoints. Training does not wait for it."""

import json
import logging
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from raycipe.errors import UserError
from raycipe.runs.run import Run, Status
from raycipe.storage.documents import check_format
from raycipe.storage.location import NotFound

log = logging.getLogger(__name__)

METRICS_FILE = "metrics.jsonl"
METRICS_FORMAT = 1


_STATUS_SECONDS = 1
_METRICS_SECONDS = 60


@dataclass(frozen=True)
class Entry:
    kind: str
    step: int
    time: float
    values: dict[str, float]


def sound_lines(lines: Iterable[bytes], source: object) -> Iterator[dict[str, Any]]:
    """The log only feeds charts, so a damaged line is left out with a warning."""
    damaged = 0
    for text in lines:
        try:
            line = json.loads(text)
            check_format(line["format_version"], METRICS_FORMAT, source)
            is_sound = isinstance(line["kind"], str) and isinstance(line["step"], int)
        except (ValueError, KeyError, TypeError):
            is_sound = False
        if is_sound:
            yield line
        damaged += not is_sound
    if damaged:
        log.warning("warning: %d damaged line(s) of %s are left out", damaged, source)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = tempfile.gettempdir()
        raise UserError(f"cannot write the metrics to {folder}: {error.strerror}. Make room, or set TMPDIR") from None


class MetricLogs:
    """JSON Lines and TensorBoard events. S3 cannot append, so both grow in temporary files and are uploaded whole."""

    @_explained()
    def __init__(self, run: Run, step: int) -> None:
        """What came after `step` is about to be done again, so both logs forget it."""
        self.run = run
        self._scratch = tempfile.TemporaryDirectory(prefix="raycipe-")
        self._lines_file, self._events_file = Path(self._scratch.name, "lines"), Path(self._scratch.name, "events")
        self._events = RecordWriter(str(self._events_file))
        self._events_name = f"events.out.tfevents.{int(time.time())}.attempt-{run.attempt:04}"
        self._event(time.time(), file_version="brain.Event:2")
        self._event(time.time(), step=step + 1, session_log=SessionLog(status=SessionLog.START))
        with self._lines_file.open("wb") as kept, suppress(NotFound), (run.root / METRICS_FILE).open() as before:
            lines = sound_lines(before, run.root / METRICS_FILE)
            kept.writelines(json.dumps(line).encode() + b"\n" for line in lines if line["step"] <= step)

    def _event(self, wall_time: float, **fields: Any) -> None:
        self._events.write(Event(wall_time=wall_time, **fields).SerializeToString())

    @_explained()
    def add(self, entries: Iterable[Entry]) -> None:
        with self._lines_file.open("a", encoding="utf-8") as lines:
            for entry in entries:
                head = {"kind": entry.kind, "step": entry.step, "time": round(entry.time, 1)}
                lines.write(json.dumps({"format_version": METRICS_FORMAT, **head, **entry.values}) + "\n")
                for name, value in entry.values.items():
                    self._event(entry.time, step=entry.step, summary=scalar(f"{entry.kind}/{name}", value))
        self._events.flush()

    def upload(self) -> None:
        self.run.check_fence()
        for file, path in (self._lines_file, METRICS_FILE), (self._events_file, f"tensorboard/{self._events_name}"):
            with file.open("rb") as source:
                (self.run.root / path).write_from(source)

    def close(self) -> None:
        with suppress(OSError):  # `add` has reported it
            self._events.close()
        self._scratch.cleanup()


def read_metrics(run: Run) -> list[dict[str, Any]]:
    file = run.root / METRICS_FILE
    try:
        return list(sound_lines(file.read_bytes().splitlines(), file))
    except NotFound:
        return []


class Recorder:
    """One thread writes, in order, with at most one status and one checkpoint in hand.

    Its errors, being fenced out among them, are raised by the next call.
    """

    def __init__(self, run: Run, status: Status) -> None:
        self.run, self.status = run, status
        self._logs = MetricLogs(run, status.step)
        self._entries: list[Entry] = []
        self._failure: Exception | None = None
        self._writer = ThreadPoolExecutor(1, "recorder")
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
