"""Deleting only what Raycipe wrote. A store or an output folder may also hold a user's own files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from raycipe.runtime.location import FileInfo, Location

_UNFINISHED = re.compile(r"\.unfinished-[0-9a-f]+")


@dataclass(frozen=True)
class OwnFiles:
    """The files in one of Raycipe's folders that have the names it writes there."""

    folder: Location
    pattern: str
    """Of paths below the folder. Unfinished writes and empty folders always count."""

    def __iter__(self) -> Iterator[FileInfo]:
        for info in self.folder.contents():
            name, path = info.location.name, info.location.relative_to(self.folder)
            if not name or _UNFINISHED.fullmatch(name) or re.fullmatch(self.pattern, path):
                yield info

    def delete(self) -> None:
        self.folder.delete_contents(self)
