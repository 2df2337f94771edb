"""Pictures that a table of steps names."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from raycipe.data.readers.base import Adjusted, Filmed, Reading
from raycipe.media.pictures import PICTURE_SUFFIXES
from raycipe.runtime.location import FileInfo, Location, locate

PICTURE_HEADERS = (
    *(f"{word}{ending}" for word in ("image", "picture", "still", "photo") for ending in ("", "_file", "_path")),
    *("file", "filename", "path"),
)
_SUFFIXES = (*PICTURE_SUFFIXES, ".heic", ".heif")
"""Phones' own formats cannot be read, and are taken up so that they are reported."""


def picture_place(cell: Any, table: Location) -> str | None:
    """Where the cell's picture lies; None if it names none, as a column headed `file` need not."""
    name = str(cell or "").strip().replace("\\", "/")
    if not name.lower().endswith(_SUFFIXES):
        return None
    if "://" in name:
        return name
    scheme, mark, folder = table.parent.uri.rpartition("://")
    return scheme + mark + posixpath.normpath(posixpath.join(folder, name))


def existing_pictures(places: Iterable[str], table: Location) -> dict[str, FileInfo]:
    """Those that are files. Each folder beside the table is listed once."""
    wanted = {place for place in places if "://" not in place.removeprefix("s3://") and "\0" not in place}
    beside = f"{table.parent.uri.rstrip('/')}/"
    tops = {
        beside + place.removeprefix(beside).partition("/")[0] if place.startswith(beside) else place for place in wanted
    }
    # A listing reads a folder once, and the table may name it through any of its links.
    real = cache(lambda folder: folder.target())
    found = {
        (real(info.location.parent), info.location.name): info for top in sorted(tops) for info in locate(top).files()
    }
    keys = {place: (real(file.parent), file.name) for place in wanted for file in [locate(place)]}
    places_by_key = defaultdict(list)
    for place in sorted(wanted):
        places_by_key[keys[place]].append(place)
    return {place: info for key, info in found.items() for place in places_by_key[key]}


def keep_existing_pictures(records: Reading, existing: Mapping[str, FileInfo]) -> Reading:
    for record in records:
        if isinstance(record, Filmed):
            named = record.media.pictures
            for places in named.values():
                yield from (Adjusted("missing_picture", place) for place in places if place not in existing)
            kept = {index: [place for place in places if place in existing] for index, places in named.items()}
            record.media.pictures = {index: places for index, places in kept.items() if places}
        yield record
