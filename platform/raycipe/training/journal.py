"""What the leading worker writes as it goes: status, metrics as JSON Lines, and TensorBoard events."""

import json
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from raycipe.runtime.location import NotFound
from raycipe.training.run import Run, Status

METRICS_FILE = "metrics.jsonl"
METRICS_FORMAT = 1
_STATUS_SECONDS = 1
_METRICS_SECONDS = 60


def read_metrics(run: Run) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in (run.root / METRICS_FILE).read_bytes().splitlines()]
    except NotFound:
        return []


class Journal:
    """S3 cannot append, so both files are rewritten whole: every minute, and before each checkpoint."""

    def __init__(self, run: Run, status: Status) -> None:
        self.run, self.status = run, status
        self._scratch = tempfile.TemporaryDirectory(prefix="raycipe-")
        self._events_file = Path(self._scratch.name, "events")
        self._events = RecordWriter(str(self._events_file))
        self._events_name = f"events.out.tfevents.{int(time.time())}.attempt-{run.attempt:04}"
        # Steps past the checkpoint are about to be done again, so both logs forget them.
        self._event(file_version="brain.Event:2")
        self._event(step=status.step + 1, session_log=SessionLog(status=SessionLog.START))
        self._lines = [json.dumps(line) for line in read_metrics(run) if line["step"] <= status.step]
        self._metrics_written = time.monotonic()
        self.write_status()

    def _event(self, **fields: Any) -> None:
        self._events.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def record(self, kind: str, step: int, values: Mapping[str, float]) -> None:
        line = {"format_version": METRICS_FORMAT, "kind": kind, "step": step, "time": round(time.time(), 1)}
        self._lines.append(json.dumps({**line, **values}))
        for name, value in values.items():
            self._event(step=step, summary=scalar(f"{kind}/{name}", value))

    def tick(self, step: int) -> None:
        self.status.step = step
        if time.monotonic() - self._metrics_written >= _METRICS_SECONDS:
            self.flush()
        if time.monotonic() - self._status_written >= _STATUS_SECONDS:
            self.write_status()

    def write_status(self) -> None:
        self.run.set_status(self.status)
        self._status_written = time.monotonic()

    def flush(self) -> None:
        self.run.check_fence()
        (self.run.root / METRICS_FILE).write_bytes("".join(f"{line}\n" for line in self._lines).encode())
        self._events.flush()
        (self.run.root / "tensorboard" / self._events_name).write_bytes(self._events_file.read_bytes())
        self._metrics_written = time.monotonic()

    def close(self) -> None:
        self._events.close()
        self._scratch.cleanup()
