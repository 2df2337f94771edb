"""The store, which holds all of Raycipe's state under one folder or S3 prefix, and deleting from it safely."""

import os
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from raycipe.errors import UserError
from raycipe.storage.location import FileInfo, Location, Place, locate

DEFAULT_STORE = "raycipe-store"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")

_UNFINISHED = re.compile(r"\.unfinished-[0-9a-f]+")


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def checked_name(name: str, kind: str) -> str:
    if not is_name(name):
        raise UserError(
            f"{name!r} cannot name a {kind}: use up to 128 letters, digits, '.', '_' and '-', "
            "starting with a letter or digit"
        )
    return name


def fresh_name(prefix: str) -> str:
    return f"{prefix}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


@dataclass(frozen=True)
class Store:
    root: Location

    def __str__(self) -> str:
        return str(self.root)

    def folder(self, kind: str, name: str) -> Location:
        """Where a `dataset`, `run`, `sweep`, `model` or `evaluation` of that name lies."""
        return self.root / f"{kind}s" / checked_name(name, kind)

    def names(self, kind: str) -> list[str]:
        return [name for name in (self.root / f"{kind}s").children() if is_name(name)]


StoreLike = Store | Place | None


def open_store(store: StoreLike = None) -> Store:
    if isinstance(store, Store):
        return store
    root = locate(store or os.environ.get("RAYCIPE_STORE") or DEFAULT_STORE)
    root.check_link()
    root = root.target()
    if is_in_working_dir(root):
        raise UserError(
            f"the store {root} lies in Ray's temporary copy of --working-dir, which is deleted after the job. "
            "Give --store an S3 prefix or an absolute path"
        )
    return Store(root)


def is_in_working_dir(place: object) -> bool:
    """Whether this path is in the copy that Ray makes of a job's `--working-dir`."""
    return "/runtime_resources/working_dir_files/" in str(place)


@dataclass(frozen=True)
class OwnFiles:
    """The files in one of Raycipe's folders that have the names it writes there."""

    folder: Location
    pattern: str
    """A regular expression for paths below the folder. Unfinished writes and empty folders always count too."""

    def __iter__(self) -> Iterator[FileInfo]:
        for info in self.folder.contents():
            name, path = info.location.name, info.location.relative_to(self.folder)
            if not name or _UNFINISHED.fullmatch(name) or re.fullmatch(self.pattern, path):
                yield info

    def delete(self) -> None:
        self.folder.delete_contents(self)
