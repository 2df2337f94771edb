"""What the readers of annotated videos share."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from enum import IntEnum
from math import isfinite
from typing import Any

from raycipe.data.readers.cleaning import clean_text
from raycipe.data.readers.files import MISSING_VALUES
from raycipe.data.readers.recipe_splits import given_split
from raycipe.data.readers.split_names import SplitNames
from raycipe.data.readers.yt_dlp import downloaded_id
from raycipe.errors import UserError
from raycipe.media.video import VIDEO_SUFFIXES
from raycipe.runtime.location import Location
from raycipe_models.records import Procedure

VIDEO_STREAM = "video"
VIDEO_HEADERS = ("video", "video_id", "video_name", "vid_id", "vid", "recording_id", "file", "filename", "id")

_VIDEO_EXTENSION = re.compile(f"({'|'.join(map(re.escape, VIDEO_SUFFIXES))})$", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")


class Rank(IntEnum):
    """Where sources describe the same video, the lowest rank gives the split, the wording and the labels."""

    INGREDIENT_ANNOTATIONS = 0
    OTHER = 1
    OFFICIAL_YOUCOOK2 = 2
    STILLS = 3


@dataclass
class Annotations:
    """The videos of one file, as they stand in it but for their text, which is cleaned."""

    origin: Location
    videos: list[Procedure]
    rank: Rank = Rank.OTHER
    pictures: dict[str, dict[int, list[str]]] = field(default_factory=dict)
    """By video id and the step's position in this file."""
    has_split_field: bool = True
    """A layout without one is always split by its file's name."""

    def __post_init__(self) -> None:
        for video in self.videos:
            _clean(video)

    def named_split(self, names: SplitNames) -> str | None:
        return names.of(self.origin, anywhere=not self.has_split_field)


def _clean(video: Procedure) -> None:
    names = list(map(clean_text, video.ingredients))
    kept = {old: new for new, old in enumerate(old for old, name in enumerate(names) if name)}
    video.dish, video.ingredients = clean_text(video.dish), list(filter(None, names))
    for step in video.steps:
        step.sentence = clean_text(step.sentence)
        step.materials = step.materials and [kept[old] for old in step.materials if old in kept]
        step.actions = step.actions and list(map(clean_text, step.actions))


def seconds(value: Any, where: str) -> float:
    """A time given as a number of seconds or as `[h:]mm:ss`, with a decimal point or comma."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    text = str(value).strip()
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, rest = clock.groups("0")
        if isfinite(number := float(hours) * 3600 + float(minutes) * 60 + float(rest.replace(",", "."))):
            return number
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise UserError(
            f"{where}: {text!r} could mean {text.replace(',', '')} or {text.replace(',', '.')} seconds. "
            "Write it with a decimal point and no thousands separator"
        )
    try:
        if isfinite(number := float(text.replace(",", "."))):
            return number
    except ValueError:
        pass
    raise UserError(f"{where}: {repr(value)[:80]} is not a time. Write seconds (83.5) or [h:]mm:ss (1:23.5)")


def segment(value: Any, where: str) -> tuple[float, float]:
    if not isinstance(value, list) or len(value) != 2:
        raise UserError(f"{where}: a segment must be [start, end], not {value!r}")
    return seconds(value[0], where), seconds(value[1], where)


def video_duration(value: Any, where: str) -> float | None:
    """None where it is blank, or is zero or less, as tools write for a length they could not measure."""
    if value is None or str(value).strip() in ("", *MISSING_VALUES):
        return None
    duration = seconds(value, f"{where}, duration")
    return duration if duration > 0 else None


def stated_split(value: Any, where: str) -> str | None:
    label = "" if value is None else str(value).strip()
    return given_split(label, where) if label else None


def list_of(kind: type, record: Any, key: str, where: str, length: int | None = None) -> list[Any]:
    """`record[key]`, checked to be a list of `kind`, with one entry a step if `length` is given."""
    value = record.get(key) if isinstance(record, dict) else None
    if not isinstance(value, list) or not all(isinstance(item, kind) for item in value):
        names: dict[type, str] = {str: "strings", list: "lists", dict: "objects"}
        raise UserError(f"{where}: {key!r} must be a list of {names.get(kind, 'values')}")
    if length is not None and len(value) != length:
        raise UserError(f"{where}: {key!r} has {len(value)} entries for {length} steps")
    return value


def step_place(video: Procedure, index: int) -> str:
    return f"{video.id} step {index}"


def id_spellings(id_: str) -> list[str]:
    """What another file may call this video: without its extension, with or without ActivityNet's `v_`, or by
    the id that yt-dlp puts after its title."""
    bare = _VIDEO_EXTENSION.sub("", id_)
    return list(dict.fromkeys([id_, bare, bare.removeprefix("v_"), f"v_{bare}", downloaded_id(bare) or id_]))
