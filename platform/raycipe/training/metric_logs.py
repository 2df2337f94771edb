"""A run's metrics, as JSON Lines and as TensorBoard events.

S3 cannot append, so both grow in temporary files and are uploaded whole.
"""

import json
import logging
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from raycipe.errors import UserError
from raycipe.runtime.documents import check_format
from raycipe.runtime.location import NotFound
from raycipe.training.run import Run

log = logging.getLogger(__name__)

METRICS_FILE = "metrics.jsonl"
METRICS_FORMAT = 1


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
