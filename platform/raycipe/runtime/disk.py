"""Locations on a local or shared file system."""

import errno
import io
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from raycipe.errors import UserError
from raycipe.runtime.location import FileInfo, Location, NotFound

_UNFINISHED = ".unfinished-"


class DiskLocation(Location):
    @property
    def path(self) -> Path:
        return Path(self.uri)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = NotFound if isinstance(error, FileNotFoundError) else UserError
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            fix = ". The disk is full: make room, as `raycipe clean` does, and run the job again" * is_full
            raise kind(f"cannot {action} {self}: {error.strerror or error}{fix}") from error

    def is_file(self) -> bool:
        with self._explained("read"):
            return self.path.is_file()

    def exists(self) -> bool:
        with self._explained("read"):
            return self.path.exists()

    def children(self) -> list[str]:
        with self._explained("list"):
            entries = self.path.iterdir() if self.path.is_dir() else ()
            return sorted(entry.name for entry in entries if not entry.name.startswith(_UNFINISHED))

    def files(self) -> Iterator[FileInfo]:
        if self.is_file():
            status = self.path.stat()
            yield FileInfo(self, status.st_size, status.st_mtime)
        # Sorted as S3 sorts whole keys, so that the same files give the same dataset in both places.
        for name in sorted(self.children(), key=lambda name: name + "/" * (self.path / name).is_dir()):
            yield from (self / name).files()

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
        with self._staged(io.BytesIO(data)) as staged:
            try:
                self.path.hardlink_to(staged)
            except FileExistsError:
                return False
        return True

    def delete(self) -> None:
        with self._explained("delete"):
            if self.path.is_dir():
                shutil.rmtree(self.path)
            else:
                self.path.unlink(missing_ok=True)
