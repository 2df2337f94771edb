"""Predictions and references to a full result: metrics, intervals, floors and a comparison."""

import dataclasses
import hashlib
import logging
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from raycipe.data.readers.word_files import read_word_list
from raycipe.errors import UserError
from raycipe.evaluation import remarks
from raycipe.evaluation.bootstrap import interval, paired_difference, resampled
from raycipe.evaluation.examples import Reference
from raycipe.evaluation.floors import floor_systems
from raycipe.evaluation.matching import Matched
from raycipe.evaluation.meteor import Meteor, MeteorUnavailable
from raycipe.evaluation.names import DISTINCT, ORACLE, ProtocolName
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.references import References
from raycipe.evaluation.result import Comparison, Difference, Result
from raycipe.evaluation.scorer import Scorer, System
from raycipe.evaluation.spool import Spool
from raycipe.runtime.location import locate

log = logging.getLogger(__name__)


class Assessment:
    """Made before any long work, so that a faulty word list is found early."""

    def __init__(self, references: References, protocol: ProtocolName, options: Scoring) -> None:
        if options.verbs:
            references.verbs = read_word_list(locate(options.verbs))
        if options.ingredient_list:
            references.ingredients = read_word_list(locate(options.ingredient_list))
        self.references, self.protocol, self.options = references, references.protocol(protocol), options
        self.videos = references.videos
        if options.step:
            if protocol != "step":
                raise UserError("--only-step needs the step protocol: a paragraph is scored whole")
            self.protocol = dataclasses.replace(self.protocol, only_step=options.step)
            self.videos = Spool(Reference, (v for v in self.videos if self.protocol.examples(v.sentences, v)))
            if not len(self.videos):
                raise UserError(f"no reference has a step {options.step}")

    def of(self, predictions: Matched, other: Matched | None, settings: Mapping[str, Any]) -> Result:
        try:
            with Meteor() if self.options.meteor else nullcontext() as meteor:
                result = self._measure(predictions, other, meteor)
        except MeteorUnavailable as error:
            result = self._measure(predictions, other, None)
            result.warnings.append(f"no METEOR score. {error}")
        for matched in filter(None, (predictions, other)):
            result.warnings += remarks.id_warnings(matched, self.references, self.protocol.name)
        result.warnings += remarks.corpus_warnings(result, self.references)
        result.settings |= settings
        for warning in result.warnings:
            log.warning("warning: %s", warning)
        return result

    def _measure(self, predictions: Matched, other: Matched | None, meteor: Meteor | None) -> Result:
        references, options = self.references, self.options
        scorer = Scorer(self.videos, self.protocol, meteor, options.sentence_average)
        model = System.of(predictions.predictions, curve=True)
        systems = {"model": model} | ({"other": System.of(other.predictions)} if other else {})
        floors = floor_systems(references, model.samples, options.seed)
        tallies = scorer.tally(systems | floors)
        draws = {name: resampled(scorer, tallies[name], options.resamples, options.seed) for name in systems}
        result = Result(
            protocol=self.protocol.name,
            split=references.split,
            examples=scorer.examples,
            videos=len(self.videos),
            metrics=scorer.metrics(tallies["model"]),
            intervals={name: interval(values) for name, values in draws["model"].items()},
            floors={name: scorer.metrics(tallies[name]) for name in floors},
            oracle_curve={k: scorer.metrics(tallies["model"], k) for k in model.points},
            comparison=None,
            missing=predictions.missing,
            extra=predictions.extra,
            settings=self._settings(model.samples),
            notes=[],
            warnings=[],
        )
        result.notes += remarks.notes(result, references, self.protocol.name, model.samples)
        if other:
            theirs = scorer.metrics(tallies["other"])
            if systems["other"].samples != model.samples:
                theirs = {name: value for name, value in theirs.items() if not name.startswith((ORACLE, DISTINCT))}
                result.notes.append("The two have different numbers of candidates, so no oracle is compared.")
            differences = {
                name: paired_difference(result.metrics[name] - value, draws["model"][name] - draws["other"][name])
                if name in draws["model"]
                else Difference(value=result.metrics[name] - value)
                for name, value in theirs.items()
            }
            result.comparison = Comparison(against=other.origin, metrics=theirs, differences=differences)
        return result

    def _settings(self, samples: int) -> dict[str, Any]:
        options, protocol = self.options, self.protocol
        lists = {"ingredient_list": _described(protocol.ingredients, options.ingredient_list, "the references")}
        if protocol.name == "step":
            lists["verb_list"] = _described(protocol.verbs, options.verbs, "words that open training steps")
        return {
            "protocol": protocol.name,
            "reference_sentences": "raw",
            "names": protocol.spelling,
            "samples": samples,
            "sentence_average": options.sentence_average,
            "resamples": options.resamples,
            "limit": options.limit,
            "seed": options.seed,
            "only_step": options.step,
            **({"several_references": again} if (again := self.references.annotated_again) else {}),
            **lists,
        }


def _described(words: frozenset[str], file: object, default: str) -> dict[str, Any]:
    """Enough to tell whether two results used the same list."""
    digest = hashlib.sha256("\n".join(sorted(words)).encode(errors="surrogatepass")).hexdigest()
    return {"source": str(file or default), "size": len(words), "sha256": digest}
