"""Whether a job is still at work on a run or sweep, and asking it to stop. Both go through the store alone."""

import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from threading import Event

import psutil

from raycipe.errors import UserError
from raycipe.storage.documents import Document, now, numbered, passing_over_damage
from raycipe.storage.fence import Fenced
from raycipe.storage.location import NotFound
from raycipe.storage.retry import without_retries
from raycipe.utils.threads import repeatedly

FILES = r"heartbeats/\d+\.json|stop\.json"
SILENT_SECONDS = 180
"""A job that has not written for so long counts as dead. It allows for clocks that differ a little."""
_SILENT_SECONDS_WITHOUT_HEARTBEAT = 3600
"""Jobs of earlier releases write only their status, and nothing while they validate."""
_BEAT_SECONDS = 15
_POLL_SECONDS = 2


class Heartbeat(Document):
    REMEDY = "It is written again while a job runs"

    time: float
    has_ended: bool
    host: str
    pid: int
    pid_space: str | None
    """Processes that share it can look each other up by id."""
    ray_job: str | None


class StopRequest(Document):
    REMEDY = "Ask for the stop again"

    attempt: int
    """The newest at the time, so that a job which starts later ignores the request."""
    asked: str


def last_heartbeat(folder: Fenced) -> Heartbeat | None:
    with suppress(NotFound), passing_over_damage():
        files = numbered(folder.root / "heartbeats", 4)
        return Heartbeat.read(files[max(files)]) if files else None
    return None


def has_live_job(folder: Fenced, *written: str) -> bool:
    """Whether a job is at work on the folder. `written` are the times of other files that the job has written."""
    beat = last_heartbeat(folder)
    with suppress(NotFound), passing_over_damage():
        written = (*written, folder.attempt_record(folder.newest_attempt()).started)
    latest = max((datetime.fromisoformat(each).timestamp() for each in written if each), default=0)
    if not folder.newest_attempt():  # just made, or half deleted
        return time.time() - latest < _BEAT_SECONDS
    if beat is None:
        return time.time() - latest < _SILENT_SECONDS_WITHOUT_HEARTBEAT
    if beat.has_ended or _is_gone(beat):
        # Unless a job has claimed the folder since, and is about to write its own heartbeat.
        is_claimed = folder.newest_attempt() > max(numbered(folder.root / "heartbeats", 4), default=0)
        return is_claimed and latest > beat.time and time.time() - latest < _BEAT_SECONDS
    return time.time() - max(latest, beat.time) < SILENT_SECONDS


def request_stop(folder: Fenced) -> None:
    StopRequest(attempt=folder.newest_attempt(), asked=now()).write(folder.root / "stop.json")


@contextmanager
def attending(folder: Fenced, stop: Event) -> Iterator[Event]:
    """Write heartbeats for the job that has claimed the folder, and watch for a request to stop.

    A request sets both `stop` and the event that is yielded.
    """
    is_asked, due = Event(), time.monotonic() + _BEAT_SECONDS
    process = {"host": socket.gethostname(), "pid": os.getpid(), "pid_space": _pid_space(), "ray_job": _ray_job()}

    def beat(has_ended: bool = False) -> None:
        with suppress(UserError), without_retries():  # the job's own writes decide whether the store is lost
            heartbeat = Heartbeat.model_validate({"time": time.time(), "has_ended": has_ended, **process})
            if not folder.was_deleted():
                heartbeat.write(folder.root / f"heartbeats/{folder.attempt:04}.json")

    def poll() -> None:
        nonlocal due
        with suppress(UserError), without_retries():
            if StopRequest.read(folder.root / "stop.json").attempt >= folder.attempt:
                is_asked.set()
                stop.set()
        if time.monotonic() >= due:
            due = time.monotonic() + _BEAT_SECONDS
            beat()

    beat()
    try:
        with repeatedly(poll, _POLL_SECONDS):
            yield is_asked
    finally:
        beat(has_ended=True)


def _is_gone(beat: Heartbeat) -> bool:
    """Whether the job's process has ended. This can be told only on the job's own machine."""
    if beat.pid_space is None or beat.pid_space != _pid_space():
        return False
    try:
        return psutil.Process(beat.pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _pid_space() -> str | None:
    """Names this boot, PID namespace and user. The user counts because /proc may hide other users' processes."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    return None


def _ray_job() -> str | None:
    ray = sys.modules.get("ray")
    return ray.get_runtime_context().get_job_id() if ray and ray.is_initialized() else None
