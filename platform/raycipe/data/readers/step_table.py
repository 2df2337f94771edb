"""A plain table of steps, for a user's own videos or pictures: CSV, TSV, JSON Lines or Parquet, with one row a step."""

import logging
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from unicodedata import normalize

from raycipe.data.readers.annotations import (
    VIDEO_HEADERS,
    Annotations,
    Rank,
    segment,
    span,
    stated_split,
    video_duration,
)
from raycipe.data.readers.base import Adjusted, Filmed, Reading
from raycipe.data.readers.text import clean_text, unescaped
from raycipe.errors import UserError
from raycipe.formats.files import match_keys
from raycipe.formats.rows import is_written_list, parse_list, possible_headers, records
from raycipe.media.pictures import PICTURE_SUFFIXES
from raycipe.storage.location import FileInfo, Location, locate
from raycipe_models.records import Procedure, Step

PICTURE_HEADERS = (
    *(f"{word}{ending}" for word in ("image", "picture", "still", "photo") for ending in ("", "_file", "_path")),
    *("file", "filename", "path"),
)
_SUFFIXES = (*PICTURE_SUFFIXES, ".heic", ".heif")
"""HEIC cannot be read. It is listed so that such pictures are reported and not silently ignored."""

log = logging.getLogger(__name__)

_UNITS = ("", "_time", "_timestamp", "_s", "_sec", "_seconds", " (s)", " (sec)", " (seconds)")
STEP_COLUMNS = {
    "video": VIDEO_HEADERS,
    "start": (*(f"start{unit}" for unit in _UNITS), "begin", "from"),
    "end": (*(f"{word}{unit}" for word in ("end", "stop") for unit in _UNITS), "to"),
    "sentence": ("sentence", "caption", "description", "instruction", "text", "narration"),
    "split": ("split", "subset", "partition"),
    "dish": ("dish", "recipe", "title", "recipe_type"),
    "ingredients": ("ingredients",),
    "duration": ("video_duration", "duration"),
    "segment": ("segment", "timestamp"),
    "image": PICTURE_HEADERS,
}
_REQUIRED = ("video", "start", "end", "sentence")
_REQUIRED_WITH_SEGMENT = ("video", "segment", "sentence")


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


@dataclass
class _Row:
    where: str
    step: Step
    split: str | None
    dish: str
    ingredients: list[str]
    duration: float | None
    picture: str | None


def is_step_header(headers: Iterable[str], renamed: Mapping[str, str]) -> bool:
    """A near miss counts, so that the reader can name the column that is missing."""
    found = match_keys(dict.fromkeys(headers), STEP_COLUMNS, renamed).keys()
    return {"start", "end"} <= found or len(found & set(_REQUIRED)) >= 3 or _has_segment(found)


def _has_segment(found: Collection[str]) -> bool:
    """Whether one column holds both times."""
    return all(name in found for name in _REQUIRED_WITH_SEGMENT) and "start" not in found and "end" not in found


def _cells(location: Location, renamed: Mapping[str, str]) -> Iterator[tuple[str, dict[str, Any]]]:
    headers = [match_keys(dict.fromkeys(header), STEP_COLUMNS, renamed) for header in possible_headers(location)]
    required = _REQUIRED_WITH_SEGMENT if any(map(_has_segment, headers)) else _REQUIRED
    return records(location, STEP_COLUMNS, required, renamed)


def named_files(location: Location, renamed: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """The table's video ids, and the places of its pictures."""
    rows = [(_text(row["video"]), picture_place(row.get("image"), location)) for _, row in _cells(location, renamed)]
    return list(dict.fromkeys(id_ for id_, _ in rows)), [place for _, place in rows if place]


def read_step_table(location: Location, renamed: Mapping[str, str]) -> Annotations:
    videos: dict[str, list[_Row]] = defaultdict(list)
    for where, cells in _cells(location, renamed):
        if not (id_ := _text(cells["video"])):
            raise UserError(f"{where} names no video. Give every row its video")
        videos[id_].append(_row(cells, where, location))
    if not videos:
        raise UserError(f"{location} has a header and no steps")
    _warn_of_near_ids(videos, location)
    rows = [row for found in videos.values() for row in found]
    if all(_is_step_length(row) for row in rows):
        for row in rows:
            row.duration = None
    procedures, pictures = [], {}
    for id_ in sorted(videos):
        ordered = sorted(videos[id_], key=lambda row: (*span(row.step), row.step.sentence))
        steps, pictures[id_] = _steps(ordered)
        procedures.append(_video(id_, steps, ordered))
    return Annotations(location, procedures, Rank.STILLS if any(row.picture for row in rows) else Rank.OTHER, pictures)


def _warn_of_near_ids(ids: Iterable[str], location: Location) -> None:
    """They are not merged, as YouTube's ids are case-sensitive."""
    seen: dict[str, str] = {}
    for id_ in ids:
        if (other := seen.setdefault(normalize("NFKC", id_).casefold().rstrip("."), id_)) != id_:
            log.warning(
                "%s: %a and %a are read as two videos. If they are one, spell them alike",
                location,
                other,
                id_,
            )


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _row(cells: dict[str, Any], where: str, table: Location) -> _Row:
    sentence = cells["sentence"] or ""
    if not isinstance(sentence, str):
        raise UserError(f"{where}: the sentence must be a string, not {sentence!r}")
    times = [cells["start"], cells["end"]] if "start" in cells and "end" in cells else cells["segment"]
    start, end = segment(_bracketed(times) or times if isinstance(times, str) else times, where)
    return _Row(
        where,
        Step(clean_text(sentence), start=start, end=end),
        stated_split(cells.get("split"), where),
        clean_text(_text(cells.get("dish"))),
        list(map(clean_text, ingredient_cell(cells.get("ingredients"), where))),
        video_duration(cells.get("duration"), where),
        picture_place(cells.get("image"), table),
    )


def _is_step_length(row: _Row) -> bool:
    """A column headed `duration` may hold the length of each step and not that of its video."""
    start, end = span(row.step)
    return row.duration is None or abs(row.duration - (end - start)) <= 1


def ingredient_cell(value: Any, where: str) -> list[str]:
    if not isinstance(value, list):
        text = _text(value)
        if not (text.startswith("[") or is_written_list(text)):
            text = unescaped(text)  # an entity ends in a semicolon
            separator = next((mark for mark in "\n;|" if mark in text), ",")
            return [name.strip() for name in text.split(separator) if name.strip()]
        value = _bracketed(text)
    if not isinstance(value, list) or not all(isinstance(name, str | None) for name in value):
        raise UserError(f'{where}: write the ingredients as `egg; olive oil` or ["egg", "olive oil"]')
    return list(filter(None, value))


def _bracketed(text: str) -> Any:
    with suppress(ValueError):
        return parse_list(text)
    return None


def _steps(rows: Sequence[_Row]) -> tuple[list[Step], dict[int, list[str]]]:
    """The steps, and their pictures by position. Rows that differ only in their picture are one step."""
    steps: list[Step] = []
    pictures: dict[int, list[str]] = {}
    for row in rows:
        if not (row.picture and len(steps) - 1 in pictures and row.step == steps[-1]):
            steps.append(row.step)
        if row.picture:
            pictures.setdefault(len(steps) - 1, []).append(row.picture)
    return steps, pictures


def _video(id_: str, steps: list[Step], rows: Sequence[_Row]) -> Procedure:
    return Procedure(
        id_,
        steps,
        _agreed(id_, rows, "ingredients") or [],
        dish=_agreed(id_, rows, "dish") or "",
        split=_agreed(id_, rows, "split"),
        duration=_agreed(id_, rows, "duration"),
    )


def _agreed(id_: str, rows: Sequence[_Row], column: str) -> Any:
    stated = [(row.where, value) for row in rows if (value := getattr(row, column))]
    for where, value in stated:
        if value != stated[0][1]:
            raise UserError(
                f"{where} gives {id_} the {column} {value!r}, but {stated[0][0]} gives {stated[0][1]!r}. "
                "This column describes the whole video: fill it on one of its rows, or alike on all"
            )
    return stated[0][1] if stated else None
