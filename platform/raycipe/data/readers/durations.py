"""Duration files: rows of `video,duration,frames`, with or without a header."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import dropwhile
from math import ceil, isclose

from raycipe.data.readers.annotations import seconds
from raycipe.errors import UserError
from raycipe.formats.files import TABLE_SUFFIXES, first_rows, match_keys, suffix
from raycipe.formats.rows import bare_rows
from raycipe.storage.location import Location

_COLUMNS = {
    "video": ("video", "video_id", "vid_id", "vid", "id"),
    "duration": ("duration", "duration_seconds", "seconds"),
    "frames": ("frames", "total_frame", "total_frames", "frame_count", "num_frames"),
}
_TIME = re.compile(r"\d[\d.,:]*(?:[eE][+-]?\d+)?")
_FRAMES = re.compile(r"(\d{1,3}(?:[., \xa0\u202f']\d{3}){1,4}|\d{1,15})(?:[.,]0{1,2})?")


@dataclass(frozen=True)
class Duration:
    seconds: float
    frames: int | None

    @property
    def row_seconds(self) -> float | None:
        """YouCook2's rows are half a second apart, rounded up to whole frames."""
        if self.frames is None:
            return None
        fps = self.frames / self.seconds
        return ceil(0.5 * fps) / fps


def is_duration_file(location: Location) -> bool:
    if suffix(location) not in TABLE_SUFFIXES:
        return False
    rows = [[cell for cell in cells if cell] for cells in first_rows(location)]
    for cells in rows:
        # A wider table with only an id and a duration may be one of recipes.
        if (header := _header(cells)) and (len(cells) <= 3 or "frames" in header):
            return True
    timed = [len(cells) > 1 and all(map(_TIME.fullmatch, cells[1:])) for cells in rows]
    if "duration" in location.name.lower():
        return any(timed)
    return bool(rows) and all(timed) and all(len(cells) == 3 for cells in rows)


def read_durations(locations: Iterable[Location]) -> dict[str, Duration]:
    durations: dict[str, Duration] = {}
    for location in locations:
        for where, id_, duration in _entries(location):
            known = durations.setdefault(id_, duration)
            frames = {known.frames, duration.frames} - {None}
            if len(frames) > 1 or not isclose(known.seconds, duration.seconds, abs_tol=0.01):
                raise UserError(
                    f"{where} gives {id_} another length than an earlier row or file. "
                    "Name one file, with one row a video, in --durations"
                )
            if known.frames is None:
                durations[id_] = duration
    return durations


def _header(cells: list[str]) -> dict[str, int] | None:
    positions = match_keys({cell: index for index, cell in enumerate(cells)}, _COLUMNS)
    return positions if {"video", "duration"} <= positions.keys() else None


def _entries(location: Location) -> Iterator[tuple[str, str, Duration]]:
    rows = bare_rows(location)
    headers = (header for _, cells in rows if (header := _header(cells)))
    positions = next(headers, {name: index for index, name in enumerate(_COLUMNS)})
    records = [
        (line, {name: cells[index] if index < len(cells) else "" for name, index in positions.items()})
        for line, cells in rows
        if not _header(cells)
    ]
    records = list(dropwhile(lambda record: _is_heading(record[1]), records))
    if not records:
        raise UserError(f"{location} has no durations: it needs rows of video,duration,frames")
    for line, record in records:
        where = f"{location} line {line}"
        if not record["video"]:
            raise UserError(f"{where} names no video. Give every row its video")
        duration = Duration(seconds(record["duration"], where), _frames(record.get("frames", ""), where))
        if duration.seconds <= 0 or duration.frames == 0:
            raise UserError(f"{where}: the duration and the frame count must be above zero")
        yield where, record["video"], duration


def _is_heading(record: dict[str, str]) -> bool:
    """A title, or a header in other words than ours."""
    return not any(_TIME.fullmatch(cell) for name, cell in record.items() if name != "video")


def _frames(text: str, where: str) -> int | None:
    if not text:
        return None
    if not (count := _FRAMES.fullmatch(text)):
        raise UserError(f"{where}: {text!r} is not a whole number of frames")
    return int(re.sub(r"\D", "", count[1]))
