"""YouCook2's own annotations, and its table of dish names."""

from collections.abc import Mapping
from typing import Any

from raycipe.data.readers.annotations import Annotations, Rank, list_of, segment, stated_split, video_duration
from raycipe.data.readers.bare_tables import bare_rows
from raycipe.errors import UserError
from raycipe.runtime.location import Location
from raycipe_models.records import Procedure, Step


def is_dish_table(location: Location) -> bool:
    """By name: two columns without a header could be anything."""
    return "foodtype" in location.name.lower()


def read_dish_names(location: Location) -> dict[str, str]:
    names = {cells[0]: cells[1] for _, cells in bare_rows(location) if len(cells) > 1 and cells[1]}
    if not names:
        raise UserError(f"{location} names no dishes: it needs lines such as `101,BLT`")
    return names


def read_official(location: Location, content: dict[str, Any], dishes: Mapping[str, str]) -> Annotations:
    if not isinstance(content["database"], dict):
        raise UserError(f"{location}: 'database' must be an object keyed by video id")
    videos = [_video(id_, entry, dishes, f"{location}, video {id_}") for id_, entry in content["database"].items()]
    return Annotations(location, videos, Rank.OFFICIAL_YOUCOOK2)


def _video(id_: str, entry: Any, dishes: Mapping[str, str], where: str) -> Procedure:
    steps = []
    for annotation in list_of(dict, entry, "annotations", where):
        start, end = segment(annotation.get("segment"), where)
        sentence = annotation.get("sentence") or ""
        if not isinstance(sentence, str):
            raise UserError(f"{where}: 'sentence' must be a string, not {sentence!r}")
        steps.append(Step(sentence, start=start, end=end))
    code = str(entry.get("recipe_type") or "")
    return Procedure(
        id_,
        steps,
        dish=dishes.get(code, code),
        split=stated_split(entry.get("subset"), where),
        duration=video_duration(entry.get("duration"), where),
    )
