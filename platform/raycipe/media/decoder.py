"""Decoding in a child process, so that a file that crashes or hangs FFmpeg costs only that file."""

import os
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

import numpy as np

from raycipe.errors import UserError
from raycipe.media.video import BadVideo, Ending, FrameChunk, Limits, Sampling, SoundChunk, SubtitleChunk
from raycipe.storage.location import Location, NotFound

READ_PAUSES = (0.5, 2.0)
"""Seconds before each further try to read a file."""
_START_SECONDS = 300


@contextmanager
def local_video(video: Location) -> Iterator[Path]:
    """The file, or a temporary copy of it. A read that fails is tried again."""
    with ExitStack() as stack:
        for pause in (*READ_PAUSES, None):
            try:
                path = stack.enter_context(video.local_file())
                break
            except NotFound:
                raise BadVideo("the file does not exist") from None
            except Exception as error:  # a download that breaks off raises the transfer library's own kinds
                if pause is None:
                    raise BadVideo(f"the file cannot be read: {error}") from None
                time.sleep(pause)
        yield path


class _Child:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "raycipe.media.decoder_process", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            )
        self.stop = weakref.finalize(self, _kill, self.process)
        try:
            self.receive(_START_SECONDS)
        except BadVideo:
            self.stop()
            raise UserError("the video decoder does not start. Check that `python -c 'import av, PIL'` works") from None

    def receive(self, seconds: float) -> Any:
        try:
            if not self.connection.poll(seconds):
                raise BadVideo(f"the decoder hung on it: it got no further in {seconds:g} seconds")
            return self.connection.recv()
        except (EOFError, OSError):
            code = self.process.wait()
            cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise BadVideo(f"the decoder crashed on it ({cause})") from None


def _kill(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


class Decoder:
    """Keep one for many videos, and read one at a time. It decodes a chunk ahead of its reader, and no more."""

    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self._child: _Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self._child is not None:
            self._child.stop()
            self._child = None

    def start(self) -> int:
        """The id of its process, which is otherwise started when first needed."""
        if self._child is None or self._child.process.poll() is not None:
            self._child = _Child()
        return self._child.process.pid

    def frames(self, path: Path, sampling: Sampling, until: float | None = None) -> Iterator[FrameChunk]:
        """`BadVideo` may come after some chunks: only the end shows that a file is truncated."""
        return self._ask("frames", str(path), sampling, until)

    def sound(self, path: Path, until: float | None = None) -> Iterator[SoundChunk]:
        """A fault of the sound ends it and is named in its `Ending`, as the pictures are still of use."""
        number = 0
        try:
            for chunk in self._ask("sound", str(path), until):
                yield chunk
                number += 1
        except BadVideo as error:
            yield SoundChunk(number, 0, np.zeros(0, np.float32), Ending(0, fault=str(error)))

    def subtitles(self, path: Path) -> SubtitleChunk:
        """As with the sound, a fault is named in its `Ending`."""
        try:
            (chunk,) = self._ask("subtitles", str(path))
        except BadVideo as error:
            return SubtitleChunk([], Ending(0, fault=str(error)))
        return chunk

    def _ask(self, kind: str, *arguments: Any) -> Iterator[Any]:
        self.start()
        child, idle = self._child, False
        assert child is not None
        try:
            child.connection.send((kind, (*arguments, self.limits)))
            while not idle:
                if (answer := child.receive(self.limits.stall_seconds)) is None:
                    continue
                idle = isinstance(answer, BadVideo) or answer.ending is not None
                if isinstance(answer, BadVideo):
                    raise answer
                yield answer
        finally:
            if not idle and child is self._child:
                self.close()
