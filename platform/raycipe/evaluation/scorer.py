"""One pass over a corpus that scores any number of systems, a few hundred sentences at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from raycipe.evaluation import ptb
from raycipe.evaluation.examples import ById, Prediction, Reference
from raycipe.evaluation.meteor import Meteor
from raycipe.evaluation.metric_names import BLEU, DISTINCT, ORACLE, SENTENCE
from raycipe.evaluation.metrics import (
    DocumentFrequencies,
    Ngrams,
    Statistics,
    Truths,
    bleu,
    metrics_of,
    overlap,
    rouge_l,
    variety,
)
from raycipe.evaluation.protocols import Protocol, Text

_CURVE = (1, 2, 3, 4, 5, 10, 20, 50, 100)

MAX_ROWS = 4096
"""A corpus keeps one row of statistics a video. Beyond this many, videos share rows."""
SINGLE = 0
_CHUNK_SENTENCES = 1000

Tallies = dict[int, Statistics]
"""One system's statistics: at `SINGLE` of its one prediction, and at k of the best of k candidates."""


def curve_points(samples: int) -> list[int]:
    return [k for k in _CURVE if k < samples] + [samples]


def oracle_choices(
    prediction: Prediction, video: Reference, protocol: Protocol, points: Sequence[int]
) -> dict[int, list[str]]:
    """For each k, every step's best of its first k candidates: the most like a true sentence, the first on ties."""

    def token_set(sentence: str) -> set[str]:
        # GEPSAN's authors compare sets of token ids, and every sentence has the start token.
        return {"<start>", *protocol.spelled(ptb.tokens(sentence), video)}

    choices: dict[int, list[str]] = {k: [] for k in points}
    truths = iter(video.step_wordings())
    for candidates in prediction.samples:
        wanted = list(map(token_set, next(truths, [""])))
        jaccard = [max(len(own & truth) / len(own | truth) for truth in wanted) for own in map(token_set, candidates)]
        for k, chosen in choices.items():
            chosen.append(candidates[jaccard.index(max(jaccard[:k]))] if candidates else "")
    return choices


def distinct_candidates(prediction: Prediction) -> list[int]:
    """How many candidates say something new in their step, and how many there are."""
    distinct = sum(len({tuple(ptb.words(sample)) for sample in step}) for step in prediction.samples)
    return [distinct, sum(map(len, prediction.samples))]


@dataclass(frozen=True)
class System:
    """A model or a floor."""

    predict: Callable[[Reference], Prediction]
    samples: int = 0
    curve: bool = False

    @classmethod
    def of(cls, predictions: ById[Prediction], curve: bool = False) -> Self:
        """A video without a prediction scores as empty."""
        samples = max((len(step) for prediction in predictions for step in prediction.samples), default=0)
        return cls(lambda video: predictions.get(video.id) or Prediction(video.id, []), samples, curve)

    @property
    def points(self) -> list[int]:
        return [] if not self.samples else curve_points(self.samples) if self.curve else [self.samples]


@dataclass
class _Chunk:
    """Some videos' examples, and each distinct hypothesis for one, so that none is measured twice."""

    protocol: Protocol
    truths: list[tuple[list[Text], Reference]] = field(default_factory=list)
    hypotheses: dict[tuple[int, tuple[str, ...]], int] = field(default_factory=dict)
    first_example: dict[str, int] = field(default_factory=dict)

    def add_video(self, video: Reference) -> None:
        self.first_example[video.id] = len(self.truths)
        for versions in self.protocol.truths(video):
            self.truths.append(([self.protocol.text(version, video) for version in versions], video))

    def add_output(self, sentences: Sequence[str], video: Reference) -> list[int]:
        """The places of a video's hypotheses."""
        examples = enumerate(self.protocol.examples(sentences, video), self.first_example[video.id])
        return [self.hypotheses.setdefault(example, len(self.hypotheses)) for example in examples]

    def truth_ngrams(self) -> Truths:
        return Truths([[truth.words for truth in versions] for versions, _ in self.truths])


class Scorer:
    """Every reference must have at least one sentence that is not blank."""

    def __init__(
        self,
        references: ById[Reference],
        protocol: Protocol,
        meteor: Meteor | None = None,
        sentence_average: bool = False,
    ) -> None:
        self.references, self.protocol = references, protocol
        self._meteor, self._sentence_average = meteor, sentence_average
        self._frequencies = DocumentFrequencies(self._chunk(videos).truth_ngrams() for videos in _batches(references))
        self.examples = self._frequencies.documents

    def tally(self, systems: Mapping[str, System], part: int = 0, parts: int = 1) -> dict[str, Tallies]:
        """Of the whole corpus, or of one of so many parts, whose tallies `added_up` joins."""
        tallies: dict[str, Tallies] = {name: {} for name in systems}
        rows, done = min(len(self.references), MAX_ROWS), 0
        for number, videos in enumerate(_batches(self.references)):
            first, done = done, done + len(videos)
            if number % parts != part:
                continue
            chunk = self._chunk(videos)
            outputs = {
                (name, k): output
                for name, system in systems.items()
                for k, output in self._outputs(system, videos, chunk).items()
            }
            measured = self._measure(chunk)
            video_rows = np.arange(first, done) % rows
            starts = list(chunk.first_example.values())
            for (name, k), (places, per_video) in outputs.items():
                per_video |= {key: np.add.reduceat(block[places], starts) for key, block in measured.items()}
                sums = tallies[name].setdefault(k, {})
                for key, block in per_video.items():
                    if key not in sums:
                        sums[key] = np.zeros((rows, block.shape[1]))
                    np.add.at(sums[key], video_rows, block)
        return tallies

    def metrics(self, tallies: Tallies, k: int | None = None) -> dict[str, float]:
        """Of the whole corpus: the single prediction's and the best of all candidates', or those of one k."""
        whole = np.ones((1, len(tallies[SINGLE]["videos"])))
        return {name: float(values[0]) for name, values in self.weighted(tallies, whole, k).items()}

    def weighted(self, tallies: Tallies, weights: np.ndarray, k: int | None = None) -> dict[str, np.ndarray]:
        """The metrics of one corpus for each row of `weights`, which says how often each video counts."""
        metrics = {}
        for point in sorted({SINGLE, max(tallies)}) if k is None else [k]:
            sums = {key: weights @ block for key, block in tallies[point].items()}
            prefix = "" if point == SINGLE else ORACLE
            for name, values in metrics_of(sums, self.protocol, self._meteor).items():
                metrics[prefix + name] = values
        return metrics

    def _chunk(self, videos: Iterable[Reference]) -> _Chunk:
        chunk = _Chunk(self.protocol)
        for video in videos:
            chunk.add_video(video)
        return chunk

    def _outputs(
        self, system: System, videos: Sequence[Reference], chunk: _Chunk
    ) -> dict[int, tuple[list[int], Statistics]]:
        """For each k, the places of its hypotheses in the chunk, and the statistics of whole videos."""
        predictions = [system.predict(video) for video in videos]
        chosen = [
            {SINGLE: prediction.sentences, **oracle_choices(prediction, video, self.protocol, system.points)}
            for prediction, video in zip(predictions, videos, strict=True)
        ]
        outputs = {}
        for k in (SINGLE, *system.points):
            places = [
                place
                for sentences, video in zip(chosen, videos, strict=True)
                for place in chunk.add_output(sentences[k], video)
            ]
            varieties = np.array([variety(sentences[k]) for sentences in chosen])
            outputs[k] = (places, {"videos": np.ones((len(videos), 1)), "variety": varieties})
        if system.samples:
            outputs[SINGLE][1][DISTINCT] = np.array([distinct_candidates(each) for each in predictions])
        return outputs

    def _measure(self, chunk: _Chunk) -> Statistics:
        """One row a hypothesis."""
        pairs, mentions = [], []
        for example, sentences in chunk.hypotheses:
            truths, video = chunk.truths[example]
            hypothesis = self.protocol.text(sentences, video)
            pairs.append((hypothesis.words, [truth.words for truth in truths]))
            found = (self.protocol.mentions(hypothesis, truth, video) for truth in truths)
            mentions.append(list(map(sum, zip(*found, strict=True))))
        partners = np.array([example for example, _ in chunk.hypotheses])
        hypotheses = Ngrams([words for words, _ in pairs])
        counts, cider = overlap(hypotheses, chunk.truth_ngrams(), partners, self._frequencies)
        measured = {
            "examples": np.ones(len(pairs)),
            "bleu": counts,
            "cider": cider,
            "rouge_l": np.array([rouge_l(*pair) for pair in pairs]),
            "mentions": np.array(mentions),
        }
        if self._meteor:
            measured["meteor"] = self._meteor.statistics(pairs)
        if self._sentence_average:
            measured |= {SENTENCE + name: values for name, values in zip(BLEU, bleu(counts).T, strict=True)}
            if self._meteor:
                measured[SENTENCE + "meteor"] = self._meteor.scores(measured["meteor"])
        return {key: block.reshape(len(pairs), -1) for key, block in measured.items()}


def added_up(parts: Iterable[dict[str, Tallies]]) -> dict[str, Tallies]:
    whole: dict[str, Tallies] = {}
    for part in parts:
        for name, tallies in part.items():
            for k, statistics in tallies.items():
                sums = whole.setdefault(name, {}).setdefault(k, {})
                sums |= {key: sums.get(key, 0) + block for key, block in statistics.items()}
    return whole


def _batches(videos: Iterable[Reference]) -> Iterator[list[Reference]]:
    batch, sentences = [], 0
    for video in videos:
        batch.append(video)
        sentences += len(video.sentences)
        if sentences >= _CHUNK_SENTENCES:
            yield batch
            batch, sentences = [], 0
    if batch:
        yield batch
