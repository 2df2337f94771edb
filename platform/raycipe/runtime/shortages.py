"""Running out of memory or of temporary space, which can happen in any library, as an error with a remedy."""

import errno
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from raycipe.errors import UserError

_TORCH_OUT_OF_MEMORY = ("can't allocate memory", "CUDA out of memory")


@contextmanager
def shortages_explained() -> Iterator[None]:
    """A `Location` explains its own failures, so a full disk that comes this far is the temporary one."""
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
