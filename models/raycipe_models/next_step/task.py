"""What GEPSAN and its baseline share as tasks: vocabularies, the ingredient encoder and turning ids into text."""

from collections.abc import Iterator, Sequence
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from raycipe_models.corpus import Corpus, by_frequency
from raycipe_models.next_step.batch import SPECIAL_WORDS, UNKNOWN, GepsanBatch, multi_hot
from raycipe_models.next_step.config import NextStepConfig
from raycipe_models.next_step.decoder import Nucleus, SentenceDecoder
from raycipe_models.next_step.encoders import IngredientEncoder
from raycipe_models.next_step.pointer import Listing
from raycipe_models.seeds import derive_seed
from raycipe_models.task import Assets, Decoding, Generated, Task
from raycipe_models.text.vocabulary import Vocabulary

ConfigT = TypeVar("ConfigT", bound=NextStepConfig)
BatchT = TypeVar("BatchT", bound=GepsanBatch)


class GepsanAssets(Assets):
    words: list[str]
    ingredients: list[str]


class NextStepTask(Task[ConfigT, GepsanAssets, BatchT]):
    assets_type = GepsanAssets
    predicts = "next_step"
    can_sample = True
    validation_loss_names = ("prior_nll",)

    ingredient_encoder: IngredientEncoder
    decoder: SentenceDecoder

    def __init__(self, config: ConfigT, assets: GepsanAssets) -> None:
        super().__init__(config, assets)
        self.words = Vocabulary(assets.words)
        self.ingredients = Vocabulary(assets.ingredients)

    @classmethod
    def create(cls, config: ConfigT, corpus: Corpus) -> Self:
        words = by_frequency(corpus.counts.words, config.min_word_count)[: config.max_words]
        ingredients = by_frequency(corpus.counts.ingredients, config.min_ingredient_count)
        assets = GepsanAssets(
            streams={name: corpus.stream(name) for name in config.streams},
            words=[*SPECIAL_WORDS, *words],
            ingredients=ingredients[: config.max_ingredients],
        )
        return cls(config, assets)

    def begin_update(self, shared: Sequence[list[list[int]]]) -> Tensor | None:
        recipes = [ids for part in shared for ids in part]
        if len(recipes) == 1:  # one recipe has no variance
            return None
        linear = self.ingredient_encoder.linear
        global_batch = multi_hot(recipes, linear.in_features)
        if linear.weight.is_cuda:
            global_batch = global_batch.pin_memory()
        global_batch = global_batch.to(linear.weight, non_blocking=True)
        self.ingredient_encoder.track(global_batch)
        return global_batch

    @staticmethod
    def _wanted_steps(batch: GepsanBatch, decoding: Decoding) -> list[tuple[int, int]]:
        """The recipe and position of each step to write."""
        return [
            (recipe, position)
            for recipe, count in enumerate(batch.step_counts)
            for position in range(count - 1 if decoding.last_only else 0, count)
        ]

    def _rows_of(self, batch: GepsanBatch, decoding: Decoding) -> Tensor:
        starts = np.cumsum([0, *batch.step_counts]).tolist()
        rows = [starts[recipe] + position for recipe, position in self._wanted_steps(batch, decoding)]
        return torch.tensor(rows, device=self.device)

    def _generators(self, batch: GepsanBatch, decoding: Decoding, *use: str) -> Iterator[np.random.Generator]:
        """One for each step to write, so that batching changes no draw."""
        for recipe, position in self._wanted_steps(batch, decoding):
            yield np.random.default_rng(derive_seed(decoding.seed, batch.ids[recipe], position, *use))

    def _write(
        self, vectors: Tensor, batch: GepsanBatch, decoding: Decoding, listing: Listing | None = None
    ) -> list[list[Generated]]:
        """From `[wanted steps, ways, width]`: each step's single prediction, then its candidates."""
        ways, longest = vectors.shape[1], self.config.max_generated_words
        nucleus = None
        if decoding.top_p and ways > 1:
            uniforms = np.concatenate([g.random((ways, longest)) for g in self._generators(batch, decoding, "words")])
            drawing = torch.arange(len(uniforms), device=self.device) % ways > 0
            nucleus = Nucleus(
                decoding.top_p, drawing, torch.from_numpy(uniforms).float().to(self.device), decoding.temperature
            )
        lists = (listing, self._rows_of(batch, decoding).repeat_interleave(ways)) if listing else None
        sums = torch.zeros(len(vectors) * ways, device=self.device) if decoding.observed else None
        written = self.decoder.write(
            vectors.flatten(0, 1), longest, decoding.allow_unknown, nucleus, lists, sums, decoding.approximate
        )
        words = self.words.words + (listing.slots.extra_words if listing else [])
        texts = [" ".join(words[index] for index in ids) for ids in written]
        generated = [[Generated("")] * count for count in batch.step_counts]
        for index, (recipe, position) in enumerate(self._wanted_steps(batch, decoding)):
            single, *samples = texts[index * ways : (index + 1) * ways]
            mean = None if sums is None else float(sums[index * ways]) / (len(written[index * ways]) + 1)
            generated[recipe][position] = Generated(single, samples, mean)
        return generated

    def as_known(self, tokens: Sequence[str]) -> list[str]:
        return [token if token in self.words else SPECIAL_WORDS[UNKNOWN] for token in tokens]

    def unknown_ingredients(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self.ingredients]

    def known_ingredients(self) -> list[str]:
        return list(self.ingredients.words)
