"""The dense protocol, for systems that find the steps of a whole video themselves. The field's scripts define it."""

from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean

import numpy as np
from pycocoevalcap.cider.cider import Cider

from raycipe.evaluation import ptb
from raycipe.evaluation.examples import ById, Prediction, Reference, Span
from raycipe.evaluation.meteor import Meteor
from raycipe.evaluation.metrics import Statistics
from raycipe.evaluation.scorer import MAX_ROWS, SINGLE, System, Tallies

THRESHOLDS = np.array([0.3, 0.5, 0.7, 0.9])
_NONSENSE = ["qzxjkvwqzxjkv"]
"""The reference of a predicted step that overlaps no true one enough."""

_Words = list[str]


def overlaps(predicted: Sequence[Span], true: Sequence[Span]) -> np.ndarray:
    """`[predicted, true]` intersection over union. A step that ends before it starts overlaps nothing."""
    (start, end), (true_start, true_end) = np.reshape(predicted, (-1, 2)).T[..., None], np.reshape(true, (-1, 2)).T
    shared = (np.minimum(end, true_end) - np.maximum(start, true_start)).clip(0)
    # The scripts add this small number, which puts an overlap of exactly one half below that threshold.
    return shared / ((np.maximum(end, true_end) - np.minimum(start, true_start)).clip(0) + 1e-8)


def best_ordered_sum(scores: np.ndarray) -> float:
    """The largest sum of any one-to-one matching of rows to columns that keeps both in order."""
    best = np.zeros(scores.shape[1] + 1)
    for row in scores:
        best[1:] = np.maximum.accumulate(np.maximum(best[1:], best[:-1] + row))
    return float(best[-1])


class DenseScorer:
    """It is used as a `Scorer` is. Without `captions`, only the steps' times are scored."""

    def __init__(self, references: ById[Reference], meteor: Meteor | None, *, captions: bool) -> None:
        self.references, self.examples = references, len(references)
        self._meteor, self._captions = meteor, captions

    def tally(self, systems: Mapping[str, System], part: int = 0, parts: int = 1) -> dict[str, Tallies]:
        rows = min(self.examples, MAX_ROWS)
        sums: dict[str, Statistics] = {name: {} for name in systems}
        for number, video in enumerate(self.references):
            for name, system in systems.items() if number % parts == part else ():
                for key, row in self._measure(system.predict(video), video).items():
                    if key not in sums[name]:
                        sums[name][key] = np.zeros((rows, np.size(row)))
                    sums[name][key][number % rows] += row
        return {name: {SINGLE: statistics} for name, statistics in sums.items()}

    def metrics(self, tallies: Tallies, k: int | None = None) -> dict[str, float]:
        whole = np.ones((1, len(tallies[SINGLE]["videos"])))
        return {name: float(values[0]) for name, values in self.weighted(tallies, whole).items()}

    def weighted(self, tallies: Tallies, weights: np.ndarray) -> dict[str, np.ndarray]:
        sums = {name: weights @ block for name, block in tallies[SINGLE].items()}
        videos = sums.pop("videos")
        means = {name: 100 * block / videos for name, block in sums.items()}
        precision, recall = means["segment_precision"], means["segment_recall"]
        means["segment_f1"] = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
        return {name: block.mean(axis=1) for name, block in means.items()}

    def _measure(self, prediction: Prediction, video: Reference) -> dict[str, float | np.ndarray]:
        """One video's scores. Those with a value for each threshold are arrays."""
        times, words = _in_order(prediction)
        versions = [_in_order(each) for each in (video, *video.others) if each.times]
        ious, truths = [overlaps(times, true) for true, _ in versions], [true for _, true in versions]
        found = [iou[..., None] > THRESHOLDS for iou in ious]
        return {
            "videos": 1.0,
            **(self._caption_scores(words, truths, ious) if self._captions else {}),
            # Annotators cut a video differently, and to agree with any of them is right.
            "segment_precision": np.max([hits.any(axis=1).sum(axis=0) for hits in found], axis=0) / max(len(times), 1),
            "segment_recall": np.max([hits.any(axis=0).mean(axis=0) for hits in found], axis=0),
        }

    def _caption_scores(
        self, words: list[_Words], truths: list[list[_Words]], ious: list[np.ndarray]
    ) -> dict[str, float]:
        if not words:
            return dict.fromkeys(["soda_c", "dense_cider", "dense_meteor"] if self._meteor else ["dense_cider"], 0.0)
        every_truth, every_iou = [true for version in truths for true in version], np.hstack(ious)
        corpora = [
            [
                (own, true)
                for own, row in zip(words, every_iou, strict=True)
                for true in [every_truth[j] or _NONSENSE for j in np.flatnonzero(row >= threshold)] or [_NONSENSE]
            ]
            for threshold in THRESHOLDS
        ]
        cider = fmean(map(_cider, corpora))
        if not (meteor := self._meteor):
            return {"dense_cider": cider}
        rows = meteor.statistics([(own, [true]) for corpus in corpora for own, true in corpus])
        firsts = np.cumsum([0, *map(len, corpora[:-1])])
        return {
            "soda_c": fmean(_soda_c(words, true, iou, meteor) for true, iou in zip(truths, ious, strict=True)),
            "dense_cider": cider,
            "dense_meteor": float(meteor.scores(np.add.reduceat(rows, firsts)).mean()),
        }


def _in_order(steps: Prediction | Reference) -> tuple[list[Span], list[_Words]]:
    ordered = sorted(zip(steps.times, steps.sentences, strict=True), key=lambda step: step[0][0])
    return [span for span, _ in ordered], [ptb.words(sentence) for _, sentence in ordered]


def _cider(pairs: Sequence[tuple[_Words, _Words]]) -> float:
    """One video's pairs are the whole corpus, so they alone say which words are rare."""
    predicted, true = (
        {index: [" ".join(words)] for index, words in enumerate(side)} for side in zip(*pairs, strict=True)
    )
    return float(Cider().compute_score(true, predicted)[0])


def _soda_c(predicted: list[_Words], true: list[_Words], iou: np.ndarray, meteor: Meteor) -> float:
    scores = np.zeros_like(iou)
    if pairs := [(i, j) for i, j in product(*map(range, iou.shape)) if iou[i, j]]:
        # SODA's script swaps METEOR's arguments, and all published figures come from it.
        scores[iou > 0] = meteor.scores(meteor.statistics([(true[j], [predicted[i]]) for i, j in pairs]))
    return 2 * best_ordered_sum(iou * scores) / sum(iou.shape)
