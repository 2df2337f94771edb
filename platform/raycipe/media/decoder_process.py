"""The process in which FFmpeg runs. It answers each request with chunks, signs of life, or one error."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from raycipe.media.sampling import sample_frames
from raycipe.media.sound import sample_sound
from raycipe.media.video import BadVideo

_READERS: dict[str, Any] = {"frames": sample_frames, "sound": sample_sound}
_PULSE_SECONDS = 0.25


class _Pulse:
    """Beats only while the position in the video advances, so that a busy loop counts as a hang too."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.position, self.sent = connection, 0.0, time.monotonic()

    def __call__(self, position: float) -> None:
        if position > self.position and (now := time.monotonic()) - self.sent > _PULSE_SECONDS:
            self.position, self.sent = position, now
            self.connection.send(None)


def _serve(connection: Connection) -> None:
    connection.send(None)
    while True:
        kind, arguments = connection.recv()
        try:
            for chunk in _READERS[kind](*arguments, _Pulse(connection)):
                connection.send(chunk)
        except BadVideo as error:
            connection.send(error)
        except Exception as error:  # PyAV raises nearly any kind on a damaged file
            connection.send(BadVideo(f"cannot be decoded: {getattr(error, 'strerror', None) or repr(error)}"))


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
