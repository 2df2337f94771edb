"""Predictions to references, by id."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from raycipe.data.readers.annotations import id_spellings
from raycipe.errors import UserError
from raycipe.evaluation.examples import Prediction
from raycipe.evaluation.references import References
from raycipe.evaluation.result import Ids
from raycipe.evaluation.spool import Spool


@dataclass(frozen=True)
class Matched:
    origin: str
    predictions: Spool[Prediction]
    """Under the references' ids."""
    missing: Ids
    extra: Ids
    other_length: Ids
    """Videos with more or fewer predicted steps than true ones."""


def match(origin: str, predictions: Spool[Prediction], references: References) -> Matched:
    matched, extra, other_length = Spool(Prediction), Ids(), Ids()
    for prediction in predictions:
        video = next(filter(None, map(references.videos.get, id_spellings(prediction.id))), None)
        if video is None:
            extra.add(prediction.id)
        elif not matched.add(dataclasses.replace(prediction, id=video.id)):
            raise UserError(f"{origin} has video {video.id} twice, once as {prediction.id}: remove one")
        elif len(prediction.sentences) != len(video.sentences) and not references.whole_paragraphs:
            other_length.add(video.id)
    missing = Ids.of(video.id for video in references.videos if video.id not in matched)
    if not len(matched):
        raise UserError(
            f"no id of {origin} ({extra}) is among the references of split {references.split!r} ({missing}): "
            "give the annotations that these predictions were made for"
        )
    return Matched(origin, matched, missing, extra, other_length)


def choose_split(ids: Mapping[str, Iterable[str]], predictions: Spool[Prediction], asked: str | None) -> str:
    """The first of test, val, any other and train with half its videos predicted; else that with the most."""
    if asked is not None:
        if asked not in ids:
            raise UserError(f"the references have no split {asked!r}; they have: {', '.join(ids)}")
        return asked
    predicted = {}
    for split in sorted(ids, key=lambda split: ({"test": 0, "val": 1, "train": 3}.get(split, 2), split)):
        found = [any(spelling in predictions for spelling in id_spellings(id)) for id in ids[split]]
        if 2 * sum(found) >= len(found):
            return split
        predicted[split] = sum(found)
    if not any(predicted.values()):
        some = ", ".join(prediction.id for prediction in islice(predictions, 3))
        raise UserError(
            f"no id of the predictions (such as {some}) is among the references ({', '.join(ids)}): "
            "give the annotations that these predictions were made for"
        )
    return max(predicted, key=predicted.__getitem__)
