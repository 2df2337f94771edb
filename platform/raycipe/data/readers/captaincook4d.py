"""CaptainCook4D: `steps.jsonl`, with one feature vector a step in an `.npz` beside it."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from raycipe.data.readers.annotations import VIDEO_STREAM, Annotations, seconds, stated_split
from raycipe.errors import UserError
from raycipe.formats.arrays import BadArray, as_rows, open_archive
from raycipe.formats.files import json_lines
from raycipe.storage.location import Location
from raycipe_models.records import Procedure, Step

_KEYS = ("recording_id", "position", "start", "end", "description")
_ARRAYS = ("features", "recording_id", "position")


def is_captaincook_step(keys: Collection[str]) -> bool:
    return all(key in keys for key in _KEYS)


def read_captaincook(location: Location, features: Location | None = None) -> Annotations:
    vectors = _step_vectors(features) if features else None
    videos: dict[str, Procedure] = {}
    steps: dict[str, dict[int, Step]] = defaultdict(dict)
    for line, record in json_lines(location):
        where = f"{location} line {line}"
        if not isinstance(record, dict) or not is_captaincook_step(record):
            raise UserError(f"{where}: a CaptainCook4D step needs {', '.join(_KEYS)}")
        id_, position = str(record["recording_id"]), record["position"]
        if not isinstance(position, int) or position in steps[id_]:
            raise UserError(f"{where}: 'position' must be a whole number that {id_} uses once, not {position!r}")
        step = steps[id_][position] = Step(
            _sentence(record["description"]),
            start=seconds(record["start"], where),
            end=seconds(record["end"], where),
        )
        if vectors is not None:
            if (id_, position) not in vectors:
                raise UserError(f"{where}: {features} has no row for recording {id_}, position {position}")
            step.streams[VIDEO_STREAM] = vectors[id_, position]
        split = stated_split(record.get("split"), where)
        video = videos.setdefault(id_, Procedure(id_, [], dish=str(record.get("recipe") or ""), split=split))
        if split != video.split:
            raise UserError(f"{where}: recording {id_} is in both {video.split} and {split}. Give it one split")
    for id_, video in videos.items():
        video.steps = [steps[id_][position] for position in sorted(steps[id_])]
    return Annotations(location, list(videos.values()))


def holds_step_vectors(location: Location) -> bool:
    try:
        with open_archive(location) as archive:
            return all(name in archive.names for name in _ARRAYS)
    except BadArray as error:
        raise UserError(f"{location} {error}") from None


def _sentence(description: Any) -> str:
    """A description is `<verb>-<sentence>`."""
    verb, hyphen, sentence = str(description or "").partition("-")
    return (sentence if hyphen else verb).strip()


def _step_vectors(location: Location) -> dict[tuple[str, int], np.ndarray]:
    try:
        with open_archive(location) as archive:
            features, ids, positions = (archive.read(name) for name in _ARRAYS)
        features = as_rows(features)
    except BadArray as error:
        raise UserError(f"{location} {error}") from None
    if not ids.shape == positions.shape == (len(features),):
        raise UserError(f"{location} must hold one recording_id and one position for each row of features")
    keys = zip(ids.astype(str).tolist(), positions.tolist(), strict=True)
    return {key: features[row : row + 1] for row, key in enumerate(keys)}
