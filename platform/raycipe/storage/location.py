"""A file or folder, on disk or in S3. Nothing else in the project branches on the scheme."""

import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import IO

from raycipe.errors import UserError

log = logging.getLogger(__name__)


class NotFound(UserError):
    """No file is there."""


class NoConditionalWrites(UserError):
    """The file system cannot let just one of several writers win."""


OnBrokenLink = Callable[["Location"], None]


@dataclass(frozen=True)
class FileInfo:
    location: "Location"
    size: int
    modified: float


@dataclass(frozen=True)
class Location(ABC):
    """Picklable and hashable. Every failure is a `UserError` that names the place and the cause."""

    uri: str

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, relative: str) -> "Location":
        if ".." in relative.split("/") or relative.startswith("/"):
            raise UserError(f"{relative!r} would reach outside {self}")
        return type(self)(f"{self.uri.rstrip('/')}/{relative}")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return type(self)(self.uri.rpartition("/")[0] or "/")

    def relative_to(self, folder: "Location") -> str:
        return self.uri.removeprefix(folder.uri).lstrip("/")

    @abstractmethod
    def is_file(self) -> bool: ...

    def target(self) -> "Location":
        """Where this leads once every link is followed."""
        return self

    def is_link(self) -> bool:
        return self.target() != self.parent.target() / self.name

    def check_link(self) -> None:  # noqa: B027 (only a disk has links)
        """Raise if this is a link that leads nowhere."""

    @abstractmethod
    def files(self, skip: Sequence["Location"] = (), on_broken_link: OnBrokenLink | None = None) -> Iterator[FileInfo]:
        """This file, or every file below this folder but outside `skip`, sorted by path. Nothing if there is neither.

        Links are followed, and no folder is read twice. A broken link draws a warning, unless it is handled.
        """

    @abstractmethod
    def contents(self) -> Iterator[FileInfo]:
        """What takes up room below this folder: also unfinished writes, and empty folders, which end in `/`.

        Links, and what lies behind them, are left out.
        """

    @abstractmethod
    def children(self) -> list[str]:
        """The sorted names of the files and folders directly inside."""

    @abstractmethod
    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Stream the file from its start. Use `local_file` to seek."""

    @abstractmethod
    def local_file(self) -> AbstractContextManager[Path]:
        """The file itself, or a temporary copy."""

    @abstractmethod
    def write_bytes(self, data: bytes) -> None:
        """Readers see the old file or the new, never a part."""

    @abstractmethod
    def create(self, data: bytes) -> bool:
        """Write only if no file is there. Of several rivals, exactly one gets True."""

    @abstractmethod
    def delete(self) -> None:
        """Remove this file or folder, if it is there."""

    @abstractmethod
    def delete_contents(self, chosen: Iterable[FileInfo]) -> None:
        """Remove these of its `contents`, and the folders that are then empty."""

    def read_part(self, start: int, size: int) -> bytes:
        with self.open() as file:
            file.seek(start)
            return file.read(size)

    def write_from(self, file: IO[bytes]) -> None:
        """`write_bytes` for what is too big to hold in memory. It may close `file`."""
        self.write_bytes(file.read())

    def exists(self) -> bool:
        return self.is_file() or bool(self.children())

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()


def warn_of_link(link: Location) -> None:
    try:
        link.check_link()
    except NotFound as error:
        if not link.name.startswith("."):  # such as an editor's lock
            log.warning("warning: %s", error)


Place = str | PathLike[str] | Location
"""A file or folder as a caller names it."""


def locate(uri: Place) -> Location:
    if isinstance(uri, Location):
        return uri
    text = str(uri).removeprefix("file://")
    if re.match(r"\w+://[^/:]*:.*@", text):
        raise UserError("a URI must hold no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead")
    if text.startswith("s3://"):
        from raycipe.storage.s3 import S3Location

        return S3Location(text.rstrip("/"))
    if "://" in text:
        raise UserError(f"cannot open {text}: use a local path or s3://bucket/prefix")
    from raycipe.storage.disk import DiskLocation

    if "\0" in text:
        raise UserError(f"{text!r} cannot be a path: it holds a null character")
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path's would raise on `~name`)
    # A link keeps its own name and neighbours. Unlike `Path.resolve`, `realpath` bears loops.
    return DiskLocation(os.path.normpath(Path(os.path.realpath(path.parent), path.name)))
