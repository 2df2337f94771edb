"""Predictions to references: videos by id, and their steps by position or in time."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from raycipe.data.readers.annotations import id_spellings
from raycipe.errors import UserError
from raycipe.evaluation.examples import (
    ById,
    Detection,
    Pairing,
    Prediction,
    Reference,
    Span,
    are_same,
    in_true_order,
    pair_steps,
    paired_overlaps,
)
from raycipe.evaluation.prediction_files import PredictionFile
from raycipe.evaluation.references import References
from raycipe.evaluation.result import Ids


@dataclass(frozen=True)
class Matched:
    origin: str
    predictions: ById[Prediction]
    """Under the references' ids."""
    missing: Ids
    extra: Ids
    other_length: Ids
    """Videos with more or fewer predicted steps than true ones, where steps were paired by position."""
    detection: Detection | None = None
    """If steps were paired by time."""


def match(origin: str, predictions: ById[Prediction], references: References, *, dense: bool = False) -> Matched:
    """The dense protocol needs every step's times, and takes any number of steps."""
    matched, extra, other_length = ById[Prediction](), Ids(), Ids()
    for prediction in predictions:
        video = _video_of(prediction, references)
        if video is None:
            extra.add(prediction.id)
        elif not matched.add(dataclasses.replace(prediction, id=video.id)):
            raise UserError(f"{origin} has video {video.id} twice, once as {prediction.id}: remove one")
        elif dense and not prediction.is_timed:
            raise UserError(
                f"video {prediction.id} has steps without times in {origin}. "
                'For --protocol dense, give each step a "timestamp": [start, end]'
            )
        elif len(prediction.sentences) != len(video.sentences) and not (dense or references.whole_paragraphs):
            other_length.add(video.id)
    missing = Ids.of(video.id for video in references.videos if video.id not in matched)
    if not len(matched):
        raise UserError(
            f"no id of {origin} ({extra}) is among the references of split {references.split!r} ({missing}): "
            "give the annotations that these predictions were made for"
        )
    return Matched(origin, matched, missing, extra, other_length)


def match_in_time(origin: str, found: PredictionFile, references: References, pairing: Pairing) -> Matched:
    """As `match`, with each video's sentences put where the true steps that they overlap are.

    Under `auto`, only if both sides have times and these are not the same.
    """
    by_position = match(origin, found.predictions, references)
    if pairing == "position":
        return by_position
    aligned, detection, differs = ById[Prediction](), Detection(), False
    for prediction in found.predictions:
        if (video := _video_of(prediction, references)) is None:
            continue
        mine, true = _real_times(prediction), video.times
        if mine is None or not true:
            if pairing == "auto":
                return by_position
            lacking = origin if mine is None else "the references"
            raise UserError(f"video {video.id} has steps without times in {lacking}: use --pair position")
        differs |= bool(mine) and not are_same(mine, true)
        pairs = pair_steps(mine, true)
        # Annotators cut a video differently, and to agree with any of them is right.
        fits = [(len(each.times), paired_overlaps(mine, each.times)) for each in (video, *video.others) if each.times]
        detection.add(len(mine), *max(fits, key=lambda fit: sum(fit[1]) / (fit[0] + len(mine))))
        aligned.add(Prediction(video.id, in_true_order(prediction.sentences, pairs, len(true))))
    if pairing == "auto" and not differs:
        return by_position
    detection.add(0, sum(len(video.sentences) for video in references.videos if video.id not in aligned))
    return dataclasses.replace(by_position, predictions=aligned, other_length=Ids(), detection=detection)


def _real_times(prediction: Prediction) -> list[Span] | None:
    """None if any is missing or is a placeholder, as in files that were written to be paired by position."""
    times = prediction.times
    all_alike = len(times) > 1 and len(set(map(tuple, times))) == 1
    return times if prediction.is_timed and not all_alike and all(start < end for start, end in times) else None


def _video_of(prediction: Prediction, references: References) -> Reference | None:
    return next(filter(None, map(references.videos.get, id_spellings(prediction.id))), None)


def choose_split(ids: Mapping[str, Iterable[str]], predictions: ById[Prediction], asked: str | None) -> str:
    """The split to score.

    Unless one is asked for, it is the first of test, val, any other and train that has half its videos predicted.
    Failing that, it is the one with the most predicted videos.
    """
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
