"""Locations on a local or shared file system."""

import errno
import io
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from raycipe.errors import UserError
from raycipe.storage.location import FileInfo, Location, NoConditionalWrites, NotFound, OnBrokenLink, warn_of_link

_UNFINISHED = ".unfinished-"
_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


class DiskLocation(Location):
    @property
    def path(self) -> Path:
        return Path(self.uri)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in _LEADS_NOWHERE:
                self.check_link()
            kind = NotFound if isinstance(error, FileNotFoundError) else UserError
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            fix = ". The disk is full: make room, as `raycipe clean` does, and run the job again" * is_full
            raise kind(f"cannot {action} {self}: {error.strerror or error}{fix}") from error

    def target(self) -> "DiskLocation":
        return DiskLocation(os.path.realpath(self.uri))

    def check_link(self) -> None:
        if os.path.islink(self.uri) and not os.path.exists(self.uri):  # noqa: PTH110, PTH114 (these never raise)
            raise NotFound(
                f"{self} is a broken link to {self.path.readlink()}. Fetch or mount what it names, or remove the link"
            )

    def is_file(self) -> bool:
        with self._explained("read"):
            return self.path.is_file()

    def exists(self) -> bool:
        with self._explained("read"):
            return self.path.exists()

    def children(self) -> list[str]:
        with self._explained("list"):
            return sorted(entry.name for entry in self._entries() if not entry.name.startswith(_UNFINISHED))

    def _entries(self) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self.uri) as entries:
                return list(entries)
        except OSError as error:
            if error.errno in _LEADS_NOWHERE:
                return []
            raise

    def _status(self) -> os.stat_result | None:
        with self._explained("read"):
            try:
                return self.path.stat()
            except OSError as error:
                if error.errno in _LEADS_NOWHERE:
                    return None
                raise

    def files(self, skip: Sequence[Location] = (), on_broken_link: OnBrokenLink | None = None) -> Iterator[FileInfo]:
        top = self.target().path
        # Readers skip hidden folders, so a folder that was reached by a hidden path is listed again by a visible one.
        seen = {(place.target(), is_hidden) for place in skip for is_hidden in (False, True)}
        waiting = [self]
        while waiting:
            place = waiting.pop()
            if (status := place._status()) is None:
                if place.path.is_symlink():
                    (on_broken_link or warn_of_link)(place)
            elif stat.S_ISREG(status.st_mode):
                yield FileInfo(place, status.st_size, status.st_mtime)
            elif stat.S_ISDIR(status.st_mode):
                real = place.target()
                visit = (real, "/." in f"/{place.relative_to(self)}")
                if place is not self and (visit in seen or (place.path.is_symlink() and _is_covered(real.path, top))):
                    continue
                seen.add(visit)
                inside = [DiskLocation((place / name).uri) for name in place.children()]
                # Sorted as S3 sorts whole keys, so that the same files give the same dataset in both places.
                waiting += sorted(inside, key=lambda each: each.name + "/" * each.path.is_dir(), reverse=True)

    def contents(self) -> Iterator[FileInfo]:
        with self._explained("list"):
            for folder, folders, names in () if self.path.is_symlink() else os.walk(self.uri):
                for name in names if names or folders else [""]:
                    with suppress(FileNotFoundError):
                        status = os.lstat(uri := f"{folder}/{name}")
                        if not stat.S_ISLNK(status.st_mode):
                            yield FileInfo(DiskLocation(uri), status.st_size if name else 0, status.st_mtime)

    def delete_contents(self, chosen: Iterable[FileInfo]) -> None:
        with self._explained("delete"):
            for info in chosen:
                if info.location.name:
                    Path(info.location.uri).unlink(missing_ok=True)
        for folder, _, _ in () if self.path.is_symlink() else os.walk(self.uri, topdown=False):
            with suppress(OSError):  # it holds something else
                Path(folder).rmdir()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._explained("read"):
            file = self.path.open("rb")
        with file:
            yield file

    @contextmanager
    def local_file(self) -> Iterator[Path]:
        with self.open():
            yield self.path

    @contextmanager
    def _staged(self, source: IO[bytes]) -> Iterator[Path]:
        staged = self.path.with_name(_UNFINISHED + uuid.uuid4().hex)
        with self._explained("write"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with staged.open("wb") as file:
                    shutil.copyfileobj(source, file, 1 << 20)
                    file.flush()
                    os.fsync(file.fileno())
                yield staged
            finally:
                staged.unlink(missing_ok=True)

    def write_bytes(self, data: bytes) -> None:
        self.write_from(io.BytesIO(data))

    def write_from(self, file: IO[bytes]) -> None:
        with self._staged(file) as staged:
            staged.replace(self.path)

    def create(self, data: bytes) -> bool:
        if self.is_file():  # needs no room, which a full disk would not have
            return False
        with self._staged(io.BytesIO(data)) as staged:
            try:
                self.path.hardlink_to(staged)
            except FileExistsError:
                return False
            except OSError as error:
                if error.errno in _NO_HARD_LINKS:
                    raise NoConditionalWrites(f"cannot write {self}: its file system has no hard links") from error
                raise
        return True

    def delete(self) -> None:
        with self._explained("delete"):
            if self.path.is_dir() and not self.path.is_symlink():
                shutil.rmtree(self.path)
            else:
                self.path.unlink(missing_ok=True)


def _is_covered(folder: Path, top: Path) -> bool:
    """Whether a link to `folder` would only repeat files: it is above `top`, or is a visible folder below it."""
    if folder.is_relative_to(top):
        return not any(part.startswith(".") for part in folder.relative_to(top).parts)
    return top.is_relative_to(folder)
