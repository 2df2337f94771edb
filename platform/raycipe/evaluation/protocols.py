"""The two papers' ways to score: GEPSAN's by step, and SVPC's by paragraph."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

import numpy as np

from raycipe.evaluation import ptb
from raycipe.evaluation.examples import Reference
from raycipe.evaluation.metric_names import ProtocolName
from raycipe_models.text.tokens import join_names

Spelling = Literal["as_written", "joined", "split"]
"""What becomes of names of several words, in predictions and references alike: `olive_oil` or `olive oil`."""


@dataclass(frozen=True)
class Text:
    """One side of one example."""

    sentences: tuple[str, ...]
    words: list[str]


@dataclass(frozen=True)
class Protocol(ABC):
    ingredients: frozenset[str]
    verbs: frozenset[str] = frozenset()
    spelling: Spelling = "as_written"
    only_step: int | None = field(default=None, kw_only=True)

    @abstractmethod
    def examples(self, sentences: Sequence[str], video: Reference) -> list[tuple[str, ...]]:
        """A video's predicted sentences, grouped into the examples that are scored."""

    @abstractmethod
    def truths(self, video: Reference) -> list[list[tuple[str, ...]]]:
        """For each example, every annotator's version of it."""

    @abstractmethod
    def text(self, example: tuple[str, ...], video: Reference) -> Text: ...

    @abstractmethod
    def mentions(self, hypothesis: Text, truth: Text, video: Reference) -> list[int]:
        """The counts behind this protocol's ingredient and verb metrics."""

    @abstractmethod
    def mention_metrics(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """From rows of added-up `mentions`. A metric with nothing to find is left out."""

    def spelled(self, words: list[str], video: Reference) -> list[str]:
        if self.spelling == "joined":
            return join_names(words, video.ingredients)
        if self.spelling == "split" and any("_" in word for word in words):
            return " ".join(words).replace("_", " ").split()
        return words


class StepProtocol(Protocol):
    def examples(self, sentences: Sequence[str], video: Reference) -> list[tuple[str, ...]]:
        padded = [*sentences, *[""] * (len(video.sentences) - len(sentences))]
        return [(padded[step],) for step in self._scored_steps(video)]

    def truths(self, video: Reference) -> list[list[tuple[str, ...]]]:
        wordings = video.step_wordings()
        return [[(text,) for text in wordings[step]] for step in self._scored_steps(video)]

    def _scored_steps(self, video: Reference) -> list[int]:
        return [
            step for step, truth in enumerate(video.sentences) if truth.strip() and self.only_step in (None, step + 1)
        ]

    def text(self, example: tuple[str, ...], video: Reference) -> Text:
        return Text(example, self.spelled(ptb.words(example[0]), video))

    def mentions(self, hypothesis: Text, truth: Text, video: Reference) -> list[int]:
        said, counts = set(hypothesis.words), []
        for listed in (self.ingredients, self.verbs):
            found = [word in said for word in truth.words if word in listed]
            counts += [sum(found), len(found)]
        return counts

    def mention_metrics(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        recalls = {"ing": counts[:, :2].T, "verb": counts[:, 2:].T}
        return {name: share(hits, wanted) for name, (hits, wanted) in recalls.items() if wanted.any()}


class ParagraphProtocol(Protocol):
    def examples(self, sentences: Sequence[str], video: Reference) -> list[tuple[str, ...]]:
        return [tuple(sentences)]

    def truths(self, video: Reference) -> list[list[tuple[str, ...]]]:
        return [[tuple(version.sentences) for version in (video, *video.others)]]

    def text(self, example: tuple[str, ...], video: Reference) -> Text:
        return Text(example, re.sub("[^a-zA-Z]+", " ", " ".join(example)).lower().split())

    def mentions(self, hypothesis: Text, truth: Text, video: Reference) -> list[int]:
        own = list(filter(None, map(_plain, video.ingredients)))
        hits = predicted = wanted = 0
        for sentence, true_sentence in zip_longest(hypothesis.sentences, truth.sentences, fillvalue=""):
            said, true = self._named(sentence, own), self._named(true_sentence, own)
            hits += sum(name in true for name in said)
            predicted += len(said)
            wanted += len(true)
        return [hits, predicted, wanted]

    def _named(self, sentence: str, own: list[str]) -> list[str]:
        """The video's own ingredients, even inside a word, then the words that are another video's."""
        sentence = _plain(sentence)
        words = (word.strip(".,;:!?()") for word in sentence.split())
        others = [word for word in words if word in self.ingredients and word not in own]
        return [name for name in own if name in sentence] + others

    def mention_metrics(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        hits, predicted, wanted = counts.T
        if not wanted.any():
            return {}
        return {
            "ingredient_recall": share(hits, wanted),
            "ingredient_precision": share(hits, predicted),
            "ingredient_f1": share(2 * hits, predicted + wanted),
        }


def make_protocol(name: ProtocolName, ingredients: Sequence[str], verbs: Sequence[str], spelling: Spelling) -> Protocol:
    kind = StepProtocol if name == "step" else ParagraphProtocol
    return kind(_listed(ingredients), _listed(verbs), spelling)


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("_", " ").split())


def _listed(entries: Sequence[str]) -> frozenset[str]:
    """A name of several words matches only as one word, `olive_oil`."""
    return frozenset("_".join(entry.lower().split()) for entry in entries) - {""}


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)
