"""Untrained models at the papers' sizes, and random records of real lengths."""

import string
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice, product
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from raycipe.benchmarks import lengths
from raycipe.benchmarks.lengths import Quantiles, draw
from raycipe_models.corpus import Corpus, Counts, StreamInfo
from raycipe_models.gepsan.batch import END
from raycipe_models.records import Procedure, Step, to_table
from raycipe_models.svpc.output import Distribution
from raycipe_models.svpc.words import EOS
from raycipe_models.task import AnyTask, ModelConfig

_ABOVE_ANY_MINIMUM = 1000
_FEATURE_POOL_ROWS = 1024


@dataclass(frozen=True)
class Workload:
    task: str
    unit: str
    stream: str
    width: int
    vocabulary_size: int
    """Without the model's special words."""
    ingredient_count: int
    verb_count: int
    steps: Quantiles
    ingredients: Quantiles
    name_words: Quantiles | None
    words: Quantiles
    frames: Quantiles | None
    samples: int
    chooser: str
    """The method that decoding calls once a position, on the rows that are still writing."""
    end_from: Callable[[Any, int], None]
    """Changes that method's result, so that the rows from a given one on end, and no others."""

    @cached_property
    def vocabulary(self) -> list[str]:
        return ["".join(word) for word in islice(product(string.ascii_lowercase, repeat=4), self.vocabulary_size)]

    @cached_property
    def _features(self) -> np.ndarray:
        return np.random.default_rng(0).standard_normal((_FEATURE_POOL_ROWS, self.width), np.float32)

    @property
    def corpus(self) -> Corpus:
        counts = Counts(
            words=dict.fromkeys(self.vocabulary, _ABOVE_ANY_MINIMUM),
            ingredients=dict.fromkeys(self.vocabulary[: self.ingredient_count], _ABOVE_ANY_MINIMUM),
        )
        stream = StreamInfo(width=self.width, mean=[0.0] * self.width, std=[1.0] * self.width)
        return Corpus(counts, {self.stream: stream}, self.vocabulary[: self.verb_count])

    def model(self, kind: type[AnyTask], config: ModelConfig) -> AnyTask:
        torch.manual_seed(0)
        return kind.create(config, self.corpus)

    def records(self, size: int, seed: int) -> pa.Table:
        return to_table(self.procedures(size, seed), {self.stream: self.width})

    def procedures(self, size: int, seed: int) -> list[Procedure]:
        generator = np.random.default_rng(seed)

        def drawn(quantiles: Quantiles | None, count: int) -> Iterator[int]:
            return iter(draw(quantiles, count, generator) if quantiles else [1] * count)

        def words(count: int, among: int) -> list[str]:
            # Log-uniform ranks follow Zipf's law, as words do.
            return [self.vocabulary[int(rank) - 1] for rank in (among + 1) ** generator.random(count)]

        def step(word_count: int, rows: int) -> Step:
            tokens, first = words(word_count, self.vocabulary_size), generator.integers(_FEATURE_POOL_ROWS - rows)
            return Step(" ".join(tokens), tokens, streams={self.stream: self._features[first : first + rows]})

        step_counts, name_counts = draw(self.steps, size, generator), draw(self.ingredients, size, generator)
        steps = map(step, drawn(self.words, sum(step_counts)), drawn(self.frames, sum(step_counts)))
        names = (" ".join(words(n, self.ingredient_count)) for n in drawn(self.name_words, sum(name_counts)))
        return [
            Procedure(f"{seed}-{row}", list(islice(steps, step_counts[row])), list(islice(names, name_counts[row])))
            for row in range(size)
        ]

    @contextmanager
    def real_endings(self, task: AnyTask) -> Iterator[None]:
        """End the sentences of one greedy decoding where real ones end. An untrained model's never would."""
        positions, wanted = count(), np.zeros(0)

        module, _, method = self.chooser.rpartition(".")
        owner = task.get_submodule(module)
        choose = getattr(owner, method)

        def choose_and_end(hidden: Tensor, *others: Any) -> Any:
            nonlocal wanted
            if (position := next(positions)) == 0:
                wanted = lengths.at(self.words, (np.arange(len(hidden)) + 0.5) / len(hidden))
            chosen = choose(hidden, *others)
            self.end_from(chosen, int((wanted > position).sum()))
            return chosen

        with mock.patch.object(owner, method, choose_and_end):
            yield


def _end_captions(words: Distribution, row: int) -> None:
    words.logs[:row, EOS].fill_(-torch.inf)
    words.logs[row:, EOS].fill_(1e4)


def _end_steps(ids: Tensor, row: int) -> None:
    ids[:row].clamp_(min=END + 1)
    ids[row:].fill_(END)


WORKLOADS: Mapping[str, Workload] = {
    "gepsan": Workload(
        task="gepsan",
        unit="recipes",
        stream="text",
        width=768,
        vocabulary_size=30_167,
        ingredient_count=3_769,
        verb_count=0,
        steps=lengths.RECIPE_STEPS,
        ingredients=lengths.RECIPE_INGREDIENTS,
        name_words=None,
        words=lengths.RECIPE_WORDS,
        frames=None,
        samples=5,
        chooser="decoder.next_words",
        end_from=_end_steps,
    ),
    "svpc": Workload(
        task="svpc",
        unit="videos",
        stream="video",
        width=3_072,
        vocabulary_size=944,
        ingredient_count=944,
        verb_count=384,
        steps=lengths.VIDEO_STEPS,
        ingredients=lengths.VIDEO_INGREDIENTS,
        name_words=lengths.NAME_WORDS,
        words=lengths.CAPTION_WORDS,
        frames=lengths.CLIP_FRAMES,
        samples=0,
        chooser="head.forward",
        end_from=_end_captions,
    ),
}
