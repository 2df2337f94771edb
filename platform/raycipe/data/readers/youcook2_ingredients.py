"""SVPC's YouCook2-ingredient annotations: ActivityNet Captions' layout, with ingredients and labels added."""

from typing import Any

from raycipe.data.readers.annotations import Annotations, Rank, list_of, segment, video_duration
from raycipe.errors import UserError
from raycipe.runtime.location import Location
from raycipe_models.records import Procedure, Step


def read_ingredient_annotations(location: Location, content: dict[str, Any]) -> Annotations:
    videos = [_video(id_, entry, f"{location}, video {id_}") for id_, entry in content.items()]
    rank = Rank.INGREDIENT_ANNOTATIONS if any(video.ingredients for video in videos) else Rank.OTHER
    return Annotations(location, videos, rank, has_split_field=False)


def read_paragraphs(location: Location, content: dict[str, Any]) -> Annotations:
    for id_, paragraph in content.items():
        if not isinstance(paragraph, str):
            raise UserError(f"{location}, video {id_}: a paragraph must be one string")
    videos = [Procedure(id_, [Step(text)]) for id_, text in content.items()]
    return Annotations(location, videos, has_split_field=False)


def _video(id_: str, entry: Any, where: str) -> Procedure:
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
