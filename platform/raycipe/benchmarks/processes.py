"""The time and memory that a process and its children use. The model cases run without this, and so without psutil."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

from raycipe.errors import UserError
from raycipe.storage.store import Store

_SAMPLE_SECONDS = 0.5


class ProcessTree:
    def __init__(self, pid: int | None = None) -> None:
        self.root = psutil.Process(pid)
        self.peak_bytes = 0
        self._cpu_seconds: dict[psutil.Process, float] = {}

    def sample(self) -> float:
        """Returns the processor seconds so far. Shared memory, which is where Ray keeps objects, is left out."""
        held = 0
        with suppress(psutil.NoSuchProcess):
            for process in [self.root, *self.root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    times, memory = process.cpu_times(), process.memory_info()
                    self._cpu_seconds[process] = times.user + times.system
                    held += memory.rss - getattr(memory, "shared", 0)
        self.peak_bytes = max(self.peak_bytes, held)
        return sum(self._cpu_seconds.values())


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def usage_of(command: Sequence[str], environment: Mapping[str, str]) -> Usage:
    started = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
    ):
        tree = ProcessTree(process.pid)
        while process.poll() is None:
            tree.sample()
            time.sleep(_SAMPLE_SECONDS)
        if process.returncode:
            output.seek(0)
            raise UserError(f"`{' '.join(command)}` failed:\n{output.read()[-2000:]}")
    return Usage(time.perf_counter() - started, tree.sample(), tree.peak_bytes)


def run_raycipe(command: str, store: Store) -> Usage:
    """In a process of its own, and on a Ray of its own."""
    environment = os.environ | {"RAY_ADDRESS": "local", "PYTHONPATH": os.pathsep.join(sys.path)}
    return usage_of([sys.executable, "-m", "raycipe", *command.split(), "--store", str(store)], environment)
