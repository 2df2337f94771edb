"""Pictures that a table of steps names."""

import posixpath
from collections.abc import Iterable, Mapping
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
    """Those that are files. Each folder beside the table is listed once, and no link is followed."""
    wanted = {place for place in places if "://" not in place.removeprefix("s3://") and "\0" not in place}
    beside = f"{table.parent.uri.rstrip('/')}/"
    tops = {
        beside + place.removeprefix(beside).partition("/")[0] if place.startswith(beside) else place for place in wanted
    }
    # Keyed as the table spells them, since `locate` resolves symbolic links.
    found = {
        posixpath.join(top, info.location.relative_to(root)).rstrip("/"): info
        for top in sorted(tops)
        for root in [locate(top)]
        for info in root.files()
    }
    return {place: info for place, info in found.items() if place in wanted}


def keep_existing_pictures(records: Reading, existing: Mapping[str, FileInfo]) -> Reading:
    for record in records:
        if isinstance(record, Filmed):
            named = record.media.pictures
            for places in named.values():
                yield from (Adjusted("missing_picture", place) for place in places if place not in existing)
            kept = {index: [place for place in places if place in existing] for index, places in named.items()}
            record.media.pictures = {index: places for index, places in kept.items() if places}
        yield record
