"""YouCook2's annotations: its own, whose layout COIN shares, its dish names, and SVPC's with ingredients and labels."""

from collections.abc import Mapping
from typing import Any

from raycipe.data.readers.annotations import Annotations, Rank, list_of, segment, stated_split, video_duration
from raycipe.errors import UserError
from raycipe.formats.files import Columns, match_keys
from raycipe.formats.rows import bare_rows
from raycipe.storage.location import Location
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
    videos = [
        _official_video(id_, entry, dishes, renamed, f"{location}, video {id_}") for id_, entry in database.items()
    ]
    is_coin = any("annotation" in entry for entry in database.values())
    return Annotations(location, videos, Rank.OTHER if is_coin else Rank.OFFICIAL_YOUCOOK2)


def _official_video(
    id_: str, entry: Any, dishes: Mapping[str, str], renamed: Mapping[str, str], where: str
) -> Procedure:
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


def read_ingredient_annotations(location: Location, content: dict[str, Any]) -> Annotations:
    videos = [_ingredient_video(id_, entry, f"{location}, video {id_}") for id_, entry in content.items()]
    rank = Rank.INGREDIENT_ANNOTATIONS if any(video.ingredients for video in videos) else Rank.OTHER
    return Annotations(location, videos, rank, has_split_field=False)


def read_paragraphs(location: Location, content: dict[str, Any]) -> Annotations:
    for id_, paragraph in content.items():
        if not isinstance(paragraph, str):
            raise UserError(f"{location}, video {id_}: a paragraph must be one string")
    videos = [Procedure(id_, [Step(text)]) for id_, text in content.items()]
    return Annotations(location, videos, has_split_field=False)


def _ingredient_video(id_: str, entry: Any, where: str) -> Procedure:
    sentences = list_of(str, entry, "sentences", where)
    times = [segment(pair, where) for pair in list_of(list, entry, "timestamps", where, len(sentences))]
    steps = [Step(text, start=start, end=end) for text, (start, end) in zip(sentences, times, strict=True)]
    ingredients = list_of(str, entry, "ingredients", where) if entry.get("ingredients") is not None else []
    if entry.get("alignment") is not None:
        for step, row in zip(steps, list_of(list, entry, "alignment", where, len(steps)), strict=True):
            if len(row) != len(ingredients) or any(used not in (0, 1) for used in row):
                raise UserError(f"{where}: each row of 'alignment' needs {len(ingredients)} entries of 0 or 1")
            step.materials = [position for position, used in enumerate(row) if used]
    if entry.get("action") is not None:
        for step, verbs in zip(steps, list_of(object, entry, "action", where, len(steps)), strict=True):
            if not isinstance(verbs, dict | list) or not all(isinstance(verb, str) for verb in verbs):
                raise UserError(f"{where}: each entry of 'action' must be {{verb: id}} or a list of verbs")
            step.actions = list(verbs)
    duration = video_duration(entry.get("duration"), where)
    return Procedure(id_, steps, ingredients, duration=duration)
