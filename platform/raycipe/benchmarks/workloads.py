"""Untrained models at the papers' sizes, and random records of real lengths.

The lengths are quantiles of 2,064 recipes of `dpapathanasiou/recipes`, with a step for each sentence, and of YouCook2's
1,233 training videos with ingredients, at 2 frames a second. Recipe1M+ itself was not measured.
"""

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

from raycipe_models.captioning.output import Distribution
from raycipe_models.captioning.words import EOS
from raycipe_models.corpus import Corpus, Counts, StreamInfo
from raycipe_models.next_step.batch import END
from raycipe_models.records import Procedure, Step, to_table
from raycipe_models.task import AnyTask, ModelConfig

Quantiles = tuple[int, ...]

# fmt: off
SHARES =            (0, .02, .1, .2, .3, .4, .5, .6, .7, .8, .9, .95, .98, .995, 1)
RECIPE_STEPS =      (1,   1,  3,  4,  6,  7,  8,  9, 11, 14, 18,  22,  28,   39, 49)
RECIPE_INGREDIENTS =(1,   3,  5,  6,  7,  8,  9, 10, 11, 13, 15,  18,  21,   26, 29)
RECIPE_WORDS =      (1,   3,  6,  8,  9, 11, 13, 15, 17, 20, 25,  30,  37,   48, 66)
VIDEO_STEPS =       (3,   3,  4,  5,  6,  7,  7,  8,  9, 10, 12,  13,  14,   15, 15)
VIDEO_INGREDIENTS = (1,   2,  5,  7,  8,  9, 10, 11, 13, 14, 16,  18,  20,   22, 26)
NAME_WORDS =        (1,   1,  1,  1,  1,  1,  1,  1,  2,  2,  2,   2,   3,    3,  4)
CLIP_FRAMES =       (3,   5, 11, 15, 19, 25, 29, 37, 45, 59, 83, 109, 145,  206, 280)
CAPTION_WORDS =     (2,   3,  5,  6,  6,  7,  8,  9, 10, 12, 14,  17,  19,   20, 24)
# fmt: on

_ABOVE_ANY_MINIMUM = 1000
_FEATURE_POOL_ROWS = 1024


def lengths_at(quantiles: Quantiles, shares: np.ndarray) -> np.ndarray:
    return np.interp(shares, SHARES, quantiles).round().astype(np.int64)


def draw_lengths(quantiles: Quantiles, count: int, generator: np.random.Generator) -> list[int]:
    """One length from each of `count` equal slices of the distribution, so that batches cost about the same."""
    return lengths_at(quantiles, (generator.permutation(count) + generator.random(count)) / count).tolist()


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
            return iter(draw_lengths(quantiles, count, generator) if quantiles else [1] * count)

        def words(count: int, among: int) -> list[str]:
            # Log-uniform ranks follow Zipf's law, as words do.
            return [self.vocabulary[int(rank) - 1] for rank in (among + 1) ** generator.random(count)]

        def step(word_count: int, rows: int) -> Step:
            tokens, first = words(word_count, self.vocabulary_size), generator.integers(_FEATURE_POOL_ROWS - rows)
            return Step(" ".join(tokens), tokens, streams={self.stream: self._features[first : first + rows]})

        step_counts, name_counts = (
            draw_lengths(self.steps, size, generator),
            draw_lengths(self.ingredients, size, generator),
        )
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
                wanted = lengths_at(self.words, (np.arange(len(hidden)) + 0.5) / len(hidden))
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
        steps=RECIPE_STEPS,
        ingredients=RECIPE_INGREDIENTS,
        name_words=None,
        words=RECIPE_WORDS,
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
        steps=VIDEO_STEPS,
        ingredients=VIDEO_INGREDIENTS,
        name_words=NAME_WORDS,
        words=CAPTION_WORDS,
        frames=CLIP_FRAMES,
        samples=0,
        chooser="head.forward",
        end_from=_end_captions,
    ),
}
