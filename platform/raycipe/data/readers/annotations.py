"""What the readers of annotated videos share: ids, times and steps."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from enum import IntEnum
from math import inf, isfinite
from typing import Any

from raycipe.data.readers.splits import SplitNames, given_split
from raycipe.data.readers.text import clean_text
from raycipe.errors import UserError
from raycipe.formats.files import MISSING_VALUES
from raycipe.media.video import VIDEO_SUFFIXES
from raycipe.storage.location import Location
from raycipe_models.records import Procedure, Step

INFO_ENDING = ".info.json"
METADATA_ENDINGS = (INFO_ENDING, ".live_chat.json")

VIDEO_STREAM = "video"
VIDEO_HEADERS = ("video", "video_id", "video_name", "vid_id", "vid", "recording_id", "file", "filename", "id")

_VIDEO_EXTENSION = re.compile(f"({'|'.join(map(re.escape, VIDEO_SUFFIXES))})$", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")


def downloaded_id(stem: str) -> str | None:
    """`abc` for `Leek soup [abc]`."""
    found = re.search(r" \[([\w-]+)\]$", stem)
    return found[1] if found else None


def span(step: Step) -> tuple[float, float]:
    """Start and end. A step without times has an empty span."""
    return step.start or 0.0, step.end or 0.0


def has_footage(step: Step) -> bool:
    start, end = span(step)
    return start < end


def fit_segment(step: Step, duration: float | None) -> str | None:
    """Clip the step to the video, and take its features away if no footage is left. Gives what was wrong."""
    start, end = span(step)
    last = duration or inf
    if start >= end:
        reason = "empty_segment" if start == end else "reversed_segment"
    elif start < 0 or end > last:
        step.start, step.end = min(max(start, 0.0), last), min(max(end, 0.0), last)
        reason = "segment_clipped" if has_footage(step) else "segment_outside_video"
    else:
        return None
    if not has_footage(step):
        step.streams = {}
    return reason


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
