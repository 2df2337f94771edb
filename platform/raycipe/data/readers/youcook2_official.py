"""YouCook2's own annotations and COIN's, which have one layout, and YouCook2's table of dish names."""

from collections.abc import Mapping
from typing import Any

from raycipe.data.readers.annotations import Annotations, Rank, list_of, segment, stated_split, video_duration
from raycipe.data.readers.bare_tables import bare_rows
from raycipe.data.readers.files import Columns, match_keys
from raycipe.errors import UserError
from raycipe.runtime.location import Location
from raycipe_models.records import Procedure, Step

_VIDEO_KEYS = {
    "steps": ("annotations", "annotation"),
    "dish": ("class", "recipe_type"),
    "split": ("subset",),
    "duration": ("duration",),
}
_STEP_KEYS = {"segment": ("segment",), "sentence": ("sentence", "label")}


def is_dish_table(location: Location) -> bool:
    """By name: two columns without a header could be anything."""
    return "foodtype" in location.name.lower()


def read_dish_names(location: Location) -> dict[str, str]:
    names = {cells[0]: cells[1] for _, cells in bare_rows(location) if len(cells) > 1 and cells[1]}
    if not names:
        raise UserError(f"{location} names no dishes: it needs lines such as `101,BLT`")
    return names


def lists_steps(key: str) -> bool:
    return "steps" in match_keys({key: None}, _VIDEO_KEYS)


def read_official(
    location: Location, content: dict[str, Any], dishes: Mapping[str, str], renamed: Mapping[str, str]
) -> Annotations:
    database = content["database"]
    if not isinstance(database, dict):
        raise UserError(f"{location}: 'database' must be an object keyed by video id")
    videos = [_video(id_, entry, dishes, renamed, f"{location}, video {id_}") for id_, entry in database.items()]
    is_coin = any("annotation" in entry for entry in database.values())
    return Annotations(location, videos, Rank.OTHER if is_coin else Rank.OFFICIAL_YOUCOOK2)


def _video(id_: str, entry: Any, dishes: Mapping[str, str], renamed: Mapping[str, str], where: str) -> Procedure:
    fields = _fields(entry, _VIDEO_KEYS, renamed) if isinstance(entry, dict) else {}
    steps = []
    for annotation in list_of(dict, {"annotations": fields.get("steps")}, "annotations", where):
        step = _fields(annotation, _STEP_KEYS, renamed)
        start, end = segment(step.get("segment"), where)
        sentence = step.get("sentence") or ""
        if not isinstance(sentence, str):
            raise UserError(f"{where}: 'sentence' must be a string, not {sentence!r}")
        steps.append(Step(sentence, start=start, end=end))
    code = str(fields.get("dish") or "")
    return Procedure(
        id_,
        steps,
        dish=dishes.get(code, code),
        split=stated_split(fields.get("split"), where),
        duration=video_duration(fields.get("duration"), where),
    )


def _fields(record: dict[str, Any], keys: Columns, renamed: Mapping[str, str]) -> dict[str, Any]:
    """A name from `--column` may be meant for a table among the same sources."""
    return match_keys(record, keys) | match_keys(record, keys, renamed)
