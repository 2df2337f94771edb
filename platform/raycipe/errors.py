"""The errors that users see. Each names its cause and a remedy."""

import errno
import os
import signal
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from raycipe_models.errors import UserError

__all__ = ["Damaged", "Diverged", "Stopped", "Superseded", "Terminated", "UserError", "WorkersDied", "WorkersLost"]

_TORCH_OUT_OF_MEMORY = ("can't allocate memory", "CUDA out of memory")


class Damaged(UserError):
    """A stored file is not as it was written."""


class Diverged(UserError):
    """Training reached a loss or weight that is not finite."""


class Superseded(UserError):
    """A newer job has taken over this run."""


class WorkersDied(UserError):
    """Workers failed again and again, with no progress in between."""


class WorkersLost(Exception):
    """The workers failed in a way that new ones may not."""


class Terminated(SystemExit):
    """The job has saved its work after a SIGTERM. It ends with the signal's usual exit code."""

    def __init__(self, code: int = 128 + signal.SIGTERM) -> None:
        super().__init__(code)


class Stopped(Terminated):
    """After `runs stop` or `sweeps stop`. The command exits with 0, since a scheduler would otherwise retry it."""

    def __init__(self, outcome: dict[str, object]) -> None:
        super().__init__()
        self.outcome = outcome


@contextmanager
def shortages_explained() -> Iterator[None]:
    """Turn a lack of memory or disk space into a `UserError`.

    A `Location` reports its own full disk, so one that reaches this point must be the temporary folder's.
    """
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(words in str(error) for words in _TORCH_OUT_OF_MEMORY):
            raise
        raise UserError(
            "there is not enough memory. Lower the batch size, the number of candidates or the model's size, "
            "or split the input"
        ) from error
    except (OSError, sqlite3.OperationalError) as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        if not (is_full or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL):
            raise
        folder = os.environ.get("TMPDIR") or tempfile.gettempdir()  # which passes over a folder that is full
        raise UserError(f"the temporary folder {folder} is full. Make room, or set TMPDIR") from error


def at_least(flag: str, value: float | None, least: int) -> None:
    if value is not None and value < least:
        raise UserError(f"{flag} must be at least {least}, not {value}")


def at_most(flag: str, value: float | None, most: int) -> None:
    if value is not None and value > most:
        raise UserError(f"{flag} must be at most {most:,}, not {value}")
