"""Stored JSON documents, each with the version of its format, and groups of files with their checksums."""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel

from raycipe.errors import Damaged, UserError
from raycipe.storage.location import Location, NotFound

log = logging.getLogger(__name__)

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
_SEAL = "content_sha256"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def digest(value: Any) -> str:
    """A fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def check_format(version: int, known: int, source: object) -> None:
    if version > known:
        raise UserError(f"{source} has format version {version}, and this Raycipe reads up to {known}: upgrade Raycipe")


def numbered(folder: Location, digits: int) -> dict[int, Location]:
    """The folder's files like `0001.json`, in order. Others, such as `.DS_Store`, do not count."""
    names = (re.fullmatch(r"([0-9]{1,9})\.json", name) for name in folder.children())
    numbers = sorted(int(name[1]) for name in names if name and name[1] == f"{int(name[1]):0{digits}}")
    return {number: folder / f"{number:0{digits}}.json" for number in numbers}


@contextmanager
def passing_over_damage() -> Iterator[None]:
    """Turn `Damaged` into a warning, so that one damaged item does not stop work on many."""
    try:
        yield
    except Damaged as error:
        log.warning("warning: %s", error)


def read_undamaged(read: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> list[ResultT]:
    """`read` of each item. A damaged one is left out, with a warning."""
    results = []
    for item in items:
        with passing_over_damage():
            results.append(read(item))
    return results


class Document(BaseModel):
    FORMAT: ClassVar[int] = 1
    IF_CHANGED: ClassVar[Literal["refuse", "warn"] | None] = None
    """If set, the file holds its own checksum, and this says what a mismatch does.

    Files that can be made again are refused. Others are read, with a warning.
    """
    REMEDY: ClassVar[str] = "Restore it from a copy"

    def to_bytes(self) -> bytes:
        return json.dumps(self._stored(self.model_dump(mode="json")), indent=1).encode()

    def _stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"format_version": self.FORMAT, **fields} | ({_SEAL: digest(fields)} if self.IF_CHANGED else {})

    @classmethod
    def from_bytes(cls, data: bytes, source: object, *, strict: bool = False) -> Self:
        """`strict` refuses any changed file, for a caller that can make it again."""
        try:
            fields = json.loads(data)
            check_format(int(fields.pop("format_version")), cls.FORMAT, source)
            if (seal := fields.pop(_SEAL, None)) and seal != digest(fields):
                if strict or cls.IF_CHANGED == "refuse":
                    raise ValueError("its checksum is not the recorded one")
                log.warning("warning: %s has changed since Raycipe wrote it. %s", source, cls.REMEDY)
            return cls.model_validate(fields)
        except (ValueError, KeyError, AttributeError, TypeError, OverflowError, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            raise Damaged(f"{source} is damaged or not Raycipe's ({cause}). {cls.REMEDY}") from None

    @classmethod
    def read(cls, location: Location, *, strict: bool = False) -> Self:
        return cls.from_bytes(location.read_bytes(), location, strict=strict)

    def write(self, location: Location) -> None:
        location.write_bytes(self.to_bytes())

    def create(self, location: Location) -> bool:
        return location.create(self.to_bytes())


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
