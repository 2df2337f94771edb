"""METEOR 1.5, from the Java program that pycocoevalcap ships.

pycocoevalcap's own wrapper waits for ever on a stuck process, and keeps a whole corpus on one line.
"""

import contextlib
import os
import selectors
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Self, cast

import numpy as np
from pycocoevalcap.meteor import meteor as wrapper

from raycipe.errors import UserError

PATIENCE_SECONDS = 300.0
_HOW_TO_GET_JAVA = (
    "install a Java runtime, version 8 or newer (`apt install default-jre-headless`, `brew install openjdk` "
    "or `conda install openjdk`), so that `java` is on the PATH"
)
_JAR = Path(wrapper.__file__).with_name(wrapper.METEOR_JAR)
# The program reads numbers and text by the system's locale unless told otherwise.
# Java's performance file is named by process id. Containers that share /tmp clash there, and it warns on stdout.
_JAVA_OPTIONS = ("-Xmx2G", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dfile.encoding=UTF-8", "-Duser.language=en")
_STATISTICS = 23
_LENGTHS, _CHUNKS, _MATCHED = slice(0, 2), 20, slice(21, 23)


class MeteorUnavailable(UserError):
    """Java is missing, or its process failed or fell silent."""


class Meteor:
    """One Java process, which ends with `close` or with this process, however that ends."""

    def __init__(self) -> None:
        java = shutil.which("java")
        if java is None:
            raise MeteorUnavailable(f"METEOR needs Java: {_HOW_TO_GET_JAVA}")
        with contextlib.ExitStack() as stack:
            self._errors = stack.enter_context(tempfile.TemporaryFile())
            # Its input closes when this process dies, even by SIGKILL, and it then ends its group: Java.
            guard = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
            group = stack.enter_context(subprocess.Popen(guard, stdin=subprocess.PIPE, process_group=0)).pid
            try:
                process = subprocess.Popen(
                    [java, *_JAVA_OPTIONS, "-jar", _JAR, "-", "-", "-stdio", "-l", "en", "-norm"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._errors,
                    process_group=group,
                )
            except OSError as error:
                raise MeteorUnavailable(f"METEOR cannot run {java} ({error}): {_HOW_TO_GET_JAVA}") from None
            stack.enter_context(process)
            stack.callback(os.killpg, group, signal.SIGKILL)
            self._input = cast(IO[bytes], process.stdin).fileno()
            self._output = cast(IO[bytes], process.stdout).fileno()
            os.set_blocking(self._input, False)
            self.statistics([(["ready"], [["ready"]])])
            self._running = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._running.close()

    def statistics(self, pairs: Sequence[tuple[Sequence[str], Sequence[Sequence[str]]]]) -> np.ndarray:
        """One row for each hypothesis and its references. The rows of a corpus add up to the corpus's row."""
        requests = [" ||| ".join(["SCORE", *map(_field, truths), _field(words)]) for words, truths in pairs]
        rows = self._ask(requests, answers=len(pairs), width=_STATISTICS)
        # METEOR leaves a perfect match's single chunk out of a corpus's total.
        perfect = (rows[:, _LENGTHS] == rows[:, _MATCHED]).all(axis=1) & (rows[:, _CHUNKS] == 1)
        rows[perfect, _CHUNKS] = 0
        return rows

    def scores(self, rows: np.ndarray) -> np.ndarray:
        fields = (" ".join(map(str, row)) for row in rows.astype(np.int64).tolist())
        # The last answer is for all rows together.
        return self._ask([" ||| ".join(["EVAL", *fields])], answers=len(rows) + 1, width=1)[:-1, 0]

    def _ask(self, requests: Sequence[str], answers: int, width: int) -> np.ndarray:
        unsent = memoryview("".join(line + "\n" for line in requests).encode(errors="replace"))
        received, lines = bytearray(), 0
        with selectors.DefaultSelector() as selector:
            selector.register(self._input, selectors.EVENT_WRITE)
            selector.register(self._output, selectors.EVENT_READ)
            while lines < answers:
                ready = [key.fd for key, _ in selector.select(PATIENCE_SECONDS)]
                if not ready:
                    raise self._failure(f"gave no answer for {PATIENCE_SECONDS:g} seconds")
                if self._output in ready:
                    if not (data := os.read(self._output, 1 << 16)):
                        raise self._failure("ended early")
                    received += data
                    lines += data.count(b"\n")
                if self._input in ready:
                    try:
                        unsent = unsent[os.write(self._input, unsent) :]
                    except BrokenPipeError:
                        raise self._failure("ended early") from None
                    if not unsent:
                        selector.unregister(self._input)
        try:
            return np.array([float(number) for number in received.split()]).reshape(answers, width)
        except ValueError:
            raise self._failure(f"answered {received[:200].decode(errors='replace')!r}") from None

    def _failure(self, what: str) -> MeteorUnavailable:
        self._errors.seek(0)
        said = " ".join(self._errors.read(300).decode(errors="replace").split())
        return MeteorUnavailable(
            f"METEOR's Java process {what}{f' ({said})' if said else ''}. It needs 2 GB of memory; "
            f"if `java -version` fails, {_HOW_TO_GET_JAVA}"
        )


def _field(words: Sequence[str]) -> str:
    """Text that cannot end its field or its line."""
    return " ".join(" ".join(words).replace("|", "").split())
