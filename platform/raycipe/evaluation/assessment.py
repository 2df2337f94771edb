"""Predictions and references to a full result: metrics, intervals, floors, a comparison and notes for the reader."""

import dataclasses
import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from raycipe.data.readers.word_files import read_word_list
from raycipe.errors import UserError
from raycipe.evaluation.dense import DenseScorer
from raycipe.evaluation.examples import ById
from raycipe.evaluation.floors import EQUAL_STEPS, RANDOM, READ_OUT, REPEAT, STOCK_SENTENCE, floor_systems
from raycipe.evaluation.matching import Matched
from raycipe.evaluation.meteor import Meteor, MeteorUnavailable
from raycipe.evaluation.metric_names import DISTINCT, MENTIONS, ORACLE, ProtocolName
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.references import References
from raycipe.evaluation.result import Comparison, Difference, Ids, Interval, Result
from raycipe.evaluation.scorer import SINGLE, Scorer, System, Tallies
from raycipe.storage.location import locate
from raycipe_models.seeds import derive_seed

log = logging.getLogger(__name__)

_AT_ONCE = 250

FEW_EXAMPLES = 50
ONE_SEED_CAVEAT = (
    "The paired test is about these two models only. It does not show that one way of training is better: two seeds of "
    "one config often differ as much. For that, train each with --seeds, and use `raycipe compare`."
)
DEFAULT_LISTS = {"ingredient_list": "the references", "verb_list": "words that open training steps"}
"""The source that a result records for each word list, unless a file was given."""
_GIVE_TRAINING = "add the training annotations to the references"


def resampled(scorer: Scorer | DenseScorer, tallies: Tallies, resamples: int, seed: int) -> dict[str, np.ndarray]:
    """Each metric's value in each resample. One seed draws the same videos for every system."""
    generator = np.random.default_rng(derive_seed(seed, "bootstrap"))
    rows = len(tallies[SINGLE]["videos"])
    values = defaultdict(list)
    for done in range(0, resamples, _AT_ONCE):
        weights = generator.multinomial(rows, np.full(rows, 1 / rows), min(_AT_ONCE, resamples - done))
        for name, block in scorer.weighted(tallies, weights.astype(float)).items():
            values[name].append(block)
    return {name: np.concatenate(blocks) for name, blocks in values.items()}


def interval(values: np.ndarray) -> Interval:
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def paired_difference(value: float, differences: np.ndarray) -> Difference:
    """The p-value is two-sided: twice the share of resamples that fall on the less common side of zero."""
    rarer = min((differences <= 0).sum(), (differences >= 0).sum())
    p_value = min(1.0, 2 * (rarer + 1) / (len(differences) + 1))
    return Difference(value=value, interval=interval(differences), p_value=p_value)


def id_warnings(matched: Matched, references: References, protocol: ProtocolName) -> Iterator[str]:
    origin, missing, extra, other = matched.origin, matched.missing, matched.extra, matched.other_length
    if missing.count:
        yield f"{missing.count} video(s) are missing from {origin} and score as empty: {missing}"
    if extra.count:
        yield (
            f"{extra.count} extra id(s) in {origin} are not among the videos of split {references.split!r} "
            f"and are ignored: {extra}"
        )
    if other.count:
        surplus = "ignored" if protocol == "step" else "part of the paragraph"
        yield (
            f"{other.count} video(s) in {origin} have more or fewer steps than their reference. Steps are "
            f"paired by position; a missing one is empty, and a surplus one is {surplus}: {other}"
        )


def corpus_warnings(result: Result, references: References) -> Iterator[str]:
    if references.unlabelled:
        left_out = Ids.of(references.unlabelled)
        yield f"{left_out.count} video(s) of the references have no sentences and are left out: {left_out}"
    if references.blank_steps:
        yield f"{references.blank_steps} step(s) of the references have no sentence to score against"
    if result.examples < FEW_EXAMPLES and result.protocol == "dense":
        yield f"there are only {result.examples} video(s), so the intervals are unreliable"
    elif result.examples < FEW_EXAMPLES:
        yield (
            f"CIDEr-D weighs words by how rare they are among the references, and there are only "
            f"{result.examples}: it is unreliable here, and so are the intervals"
        )
    if references.split == "train":
        yield "this is the training split, so the scores say nothing about new data"


def notes(result: Result, references: References, protocol: ProtocolName, samples: int) -> Iterator[str]:
    if samples:
        yield (
            f"oracle_ scores take each step's best of {samples} candidates by looking at the answer. They "
            "rise with k: never compare one with a single prediction's score."
        )
    if references.annotated_again:
        yield f"{references.annotated_again} video(s) have several sets of references, and are scored against all."
        if protocol == "step":
            yield (
                "The steps are those of the first set. Each also has the sentence of the step that overlaps it most "
                f"in every other set; {references.unpaired_steps} step(s) of those have no partner and are not used."
            )
    if references.untranscribed:
        yield f"{references.untranscribed} video(s) of the split have no timed transcript, and are left out."
    if protocol == "dense":
        saying = f', each captioned "{STOCK_SENTENCE}"' if "dense_cider" in result.metrics else ""
        yield f"{EQUAL_STEPS} cuts the middle 80% of a video into ten steps{saying}."
        return
    if references.whole_paragraphs:
        yield "No floors and no ingredient metrics: they need annotations with steps, not whole paragraphs."
        return
    unfair = ", which a captioner never sees: it is no fair floor for one" if protocol == "paragraph" else ""
    yield f"{REPEAT} copies the true earlier steps{unfair}."
    if RANDOM not in result.floors:
        yield f"No floor {RANDOM}: there are no training sentences; {_GIVE_TRAINING}."
    if READ_OUT not in result.floors:
        yield f"No floor {READ_OUT}: these references have no ingredient lists."
    absent = [name for name in MENTIONS[protocol] if name not in result.metrics]
    if "verb" in absent:
        absent.remove("verb")
        yield f"No verb: the references name no listed verb; give --verbs FILE or {_GIVE_TRAINING}."
    if absent:
        yield f"No {', '.join(absent)}: the references name no listed ingredient; see --ingredient-list."


class Assessment:
    """Made before any long work, so that a faulty word list is found early."""

    def __init__(self, references: References, protocol: ProtocolName, options: Scoring) -> None:
        if options.verbs:
            references.verbs = read_word_list(locate(options.verbs))
        if options.ingredient_list:
            references.ingredients = read_word_list(locate(options.ingredient_list))
        self.resampled: dict[str, np.ndarray] = {}
        """Once it has scored, the first system's metrics in the bootstrap's first resamples."""
        self.references, self.name, self.options = references, protocol, options
        self.videos, self.protocol = references.videos, references.protocol(protocol)
        if protocol == "dense" and (untimed := Ids.of(video.id for video in self.videos if not video.times)).count:
            raise UserError(
                f"{untimed.count} video(s) of the references have steps without times ({untimed}). "
                "The dense protocol needs annotations with a start and an end for every step"
            )
        if options.step:
            if protocol != "step":
                raise UserError("--only-step needs the step protocol: the others score a video whole")
            self.protocol = dataclasses.replace(self.protocol, only_step=options.step)
            self.videos = ById(v for v in self.videos if self.protocol.examples(v.sentences, v))
            if not len(self.videos):
                raise UserError(f"no reference has a step {options.step}")

    def of(self, predictions: Matched, other: Matched | None, settings: Mapping[str, Any]) -> Result:
        given = (each for matched in (predictions, other) if matched for each in matched.predictions)
        # A step finder by itself writes no captions.
        captions = self.name != "dense" or any(any(each.sentences) for each in given)
        try:
            with Meteor() if self.options.meteor and captions else nullcontext() as meteor:
                result = self._measure(predictions, other, meteor, captions)
        except MeteorUnavailable as error:
            result = self._measure(predictions, other, None, captions)
            result.warnings.append(f"no METEOR score{', and so no SODA_c' * (self.name == 'dense')}. {error}")
        for matched in filter(None, (predictions, other)):
            result.warnings += id_warnings(matched, self.references, self.name)
        result.warnings += corpus_warnings(result, self.references)
        result.settings |= settings
        for warning in result.warnings:
            log.warning("warning: %s", warning)
        return result

    def _measure(self, predictions: Matched, other: Matched | None, meteor: Meteor | None, captions: bool) -> Result:
        references, options = self.references, self.options
        model = System.of(predictions.predictions, curve=True)
        scorer: Scorer | DenseScorer
        if self.name == "dense":
            scorer, model = DenseScorer(self.videos, meteor, captions=captions), System(model.predict)
        else:
            scorer = Scorer(self.videos, self.protocol, meteor, options.sentence_average)
        systems = {"model": model} | ({"other": System.of(other.predictions)} if other else {})
        floors = floor_systems(references, self.name, model.samples, options.seed)
        tallies = scorer.tally(systems | floors)
        draws = {name: resampled(scorer, tallies[name], options.resamples, options.seed) for name in systems}
        self.resampled = {name: values[: Scoring.resamples] for name, values in draws["model"].items()}
        result = Result(
            protocol=self.name,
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
        result.notes += notes(result, references, self.name, model.samples)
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
            result.notes.append(ONE_SEED_CAVEAT)
        return result

    def _settings(self, samples: int) -> dict[str, Any]:
        options, protocol = self.options, self.protocol
        lists = {"ingredient_list": (protocol.ingredients, options.ingredient_list)}
        if self.name == "step":
            lists["verb_list"] = protocol.verbs, options.verbs
        return {
            "protocol": self.name,
            "reference_sentences": "raw",
            "names": protocol.spelling,
            "samples": samples,
            "sentence_average": options.sentence_average,
            "resamples": options.resamples,
            "limit": options.limit,
            "seed": options.seed,
            "only_step": options.step,
            **({"several_references": again} if (again := self.references.annotated_again) else {}),
            **{key: _described(words, file or DEFAULT_LISTS[key]) for key, (words, file) in lists.items()},
        }


def _described(words: frozenset[str], source: object) -> dict[str, Any]:
    """Enough to tell whether two results used the same list."""
    digest = hashlib.sha256("\n".join(sorted(words)).encode(errors="surrogatepass")).hexdigest()
    return {"source": str(source), "size": len(words), "sha256": digest}
