"""Groups of files that are checked on every read."""

import hashlib
from collections.abc import Callable, Mapping

from raycipe.errors import Damaged
from raycipe.runtime.location import Location, NotFound


def write_files(folder: Location, files: Mapping[str, bytes]) -> dict[str, str]:
    """Returns each file's SHA-256."""
    for path, data in files.items():
        (folder / path).write_bytes(data)
    return {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}


def read_verified(folder: Location, digests: Mapping[str, str]) -> dict[str, bytes]:
    files = {path: (folder / path).read_bytes() for path in digests}
    for path, data in files.items():
        if hashlib.sha256(data).hexdigest() != digests[path]:
            raise Damaged(f"{folder / path} is damaged: its checksum is not the recorded one. Restore it from a copy")
    return files


def is_sound(read: Callable[..., object], *arguments: object) -> bool:
    """Whether what `read` reads is there and undamaged."""
    try:
        read(*arguments)
    except (Damaged, NotFound):
        return False
    return True
