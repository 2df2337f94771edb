"""Sener and Yao's next-step model (TPAMI 2022), GEPSAN's baseline: three LSTMs and one predicted vector."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from raycipe_models.next_step.batch import GepsanBatch, collate
from raycipe_models.next_step.config import QUICK_FINETUNING, NextStepConfig
from raycipe_models.next_step.decoder import SentenceDecoder, run_packed
from raycipe_models.next_step.encoders import IngredientEncoder
from raycipe_models.next_step.task import GepsanAssets, NextStepTask
from raycipe_models.records import stream_rows
from raycipe_models.schedules import Clock, Unit
from raycipe_models.seeds import derive_seed
from raycipe_models.settings import MAX_LAYERS, MAX_WIDTH
from raycipe_models.task import Batch, Decoding, Generated, Summary


class SenerYaoConfig(NextStepConfig):
    width: int = Field(default=1024, ge=2, le=MAX_WIDTH)
    decoder_layers: int = Field(default=1, ge=1, le=MAX_LAYERS)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    top_p: float = Field(default=0.9, gt=0, le=1)
    """The threshold of nucleus sampling, which gives the candidates."""
    mixing_start: float = Field(default=5, ge=0)
    """From this point on, half of the batches feed the recipe LSTM its own output at half of the positions."""
    mixing_start_unit: Unit = "epochs"
    """The unit of `mixing_start`."""

    @model_validator(mode="after")
    def _two_directions(self) -> Self:
        if self.width % 2:
            raise ValueError(f"width {self.width} must be even: each direction of the step encoder has half")
        return self


_QUICK = {"condition_every_word": True, "mixing_start": 0.1, "mixing_start_unit": "run"}

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "model": {},
        "optim": {"lr": 1e-3, "weight_decay": 0, "warmup": 0},
        "train": {"batch_size": 50, "epochs": 50},
        "validation": {"metric": "prior_nll"},
    },
    "small": {
        "model": _QUICK
        | {"width": 256, "word_width": 128, "decoder_width": 256, "norm_momentum": 0.1, "min_ingredient_count": 5},
        "optim": {"lr": 2e-3, "warmup": 0.03, "warmup_unit": "run", "decay": "linear", "clip_norm": 1.0},
        "train": {"batch_size": 32, "epochs": 4},
        "validation": {"metric": "prior_nll"},
    },
    "tiny": {
        "model": _QUICK
        | {"width": 32, "word_width": 32, "decoder_width": 64, "norm_momentum": 0.2, "mixing_start": 0.5}
        | {"min_word_count": 1, "min_ingredient_count": 1},
        "optim": {"lr": 1e-2, "warmup": 3, "warmup_unit": "steps", "clip_norm": 1.0},
        "train": {"batch_size": 16, "epochs": 3},
        "validation": {"metric": "prior_nll"},
    },
}


@dataclass
class Sequences(Batch):
    """The words or feature rows of the steps that have any, packed."""

    items: Tensor
    step: Tensor
    per_time: list[int]


@dataclass
class SenerYaoBatch(GepsanBatch):
    observed: Sequences | None = None
    gaps: bool = False
    """Whether a step that others follow has nothing to read."""


class StepEncoder(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width // 2, bidirectional=True)
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, inputs: Tensor, sequences: Sequences, steps: int) -> Tensor:
        """`[steps, width]`, each the maximum over its time."""
        if len(inputs) == 0:
            return inputs.new_zeros(steps, self.output.out_features)
        outputs = self.output(run_packed(self.lstm, inputs, sequences.per_time)).float()
        index = sequences.step[:, None].expand_as(outputs)
        return outputs.new_zeros(steps, outputs.shape[1]).scatter_reduce(0, index, outputs, "amax", include_self=False)


class SenerYao(NextStepTask[SenerYaoConfig, SenerYaoBatch]):
    name = "sener-yao"
    config_type = SenerYaoConfig
    presets = PRESETS
    finetuning = {"paper": {"train": {"epochs": 10}}, "small": QUICK_FINETUNING}
    stream_modules = ("sentence_encoder", "clip_encoder")
    vocabulary_settings = ("min_word_count", "max_words", "max_target_tokens")
    loss_settings = ("mixing_start", "mixing_start_unit")

    def __init__(self, config: SenerYaoConfig, assets: GepsanAssets) -> None:
        super().__init__(config, assets)
        if self.reads_features:
            self.clip_encoder = StepEncoder(assets.streams[config.streams[0]].width, config.width)
        else:
            self.sentence_encoder = StepEncoder(config.word_width, config.width)
        self.ingredient_encoder = IngredientEncoder(max(1, len(self.ingredients)), config.width, config.norm_momentum)
        self.recipe = nn.LSTM(config.width, config.width)
        self.decoder = SentenceDecoder(len(self.words), config, dropout=config.dropout)

    @property
    def reads_features(self) -> bool:
        return self.config.streams != ("text",)

    def collate(self, records: pa.Table, *, training: bool = False, seed: int = 0) -> SenerYaoBatch:
        (stream,) = self.config.streams
        info = self.assets.streams[stream]
        batch = collate(
            records,
            self.words,
            self.ingredients,
            (stream, info) if self.reads_features else None,
            max_targets=self.config.max_target_tokens,
            targets_need_features=False,
        )
        sentences = batch.sentences
        observed = Sequences(sentences.targets, sentences.steps[sentences.owner], sentences.per_time)
        if self.reads_features:
            rows, counts = stream_rows(records, stream)
            observed = _packed((rows - np.asarray(info.mean, np.float32)) / np.asarray(info.std, np.float32), counts)
        gaps = bool((~batch.follows_features & (batch.position > 0)).any())
        return SenerYaoBatch(**vars(batch), observed=observed, gaps=gaps)

    def summarize(self, batch: SenerYaoBatch) -> Summary:
        return Summary({"pred": float(len(batch.sentences.targets))}, batch.ingredient_ids)

    def _predict(
        self, batch: SenerYaoBatch, global_batch: Tensor | None = None, mixed: np.ndarray | None = None
    ) -> Tensor:
        """Each step's predicted vector. At `mixed` positions and after a gap, the LSTM reads its own last output."""
        observed, count = batch.observed, len(batch.recipe)
        assert observed is not None
        if self.reads_features:
            steps = self.clip_encoder(observed.items, observed, count)
        else:
            steps = self.sentence_encoder(self.decoder.embedding(observed.items), observed, count)
        ingredients = self.ingredient_encoder(batch.ingredients, global_batch)
        recipes, longest = len(ingredients), batch.visible.shape[-1]
        place, first = batch.position * recipes + batch.recipe, batch.position[:, None] == 0
        inputs = torch.where(first, ingredients.index_select(0, batch.recipe), steps.roll(1, 0))
        inputs = inputs.new_zeros(longest * recipes, inputs.shape[1]).index_copy(0, place, inputs)
        inputs = inputs.view(longest, recipes, -1)
        with torch.autocast(inputs.device.type, enabled=False):
            if mixed is None and not batch.gaps:
                return self.recipe(inputs)[0].flatten(0, 1).index_select(0, place)
            given = first.new_zeros(longest * recipes).index_copy(0, place, batch.follows_features)
            output, state = self.recipe(inputs[:1])
            outputs = [output]
            for position, has_input in enumerate(given.view(longest, 1, recipes, 1)[1:], 1):
                own = mixed is not None and mixed[position]
                output, state = self.recipe(output if own else inputs[position, None].where(has_input, output), state)
                outputs.append(output)
        return torch.cat(outputs).flatten(0, 1).index_select(0, place)

    def losses(self, batch: SenerYaoBatch, clock: Clock, context: Tensor | None = None) -> dict[str, Tensor]:
        # Drawn from the step alone, since all workers share one global batch.
        draws = np.random.default_rng(derive_seed("mixing", clock.step)).random(batch.visible.shape[-1]) < 0.5
        mixes = draws[0] and clock.step >= clock.to_steps(self.config.mixing_start, self.config.mixing_start_unit)
        return {"pred": self._loss(self._predict(batch, context, draws if mixes else None), batch)}

    def _loss(self, predicted: Tensor, batch: SenerYaoBatch) -> Tensor:
        predicted = predicted.index_select(0, batch.sentences.steps)
        return self.decoder.cross_entropies([predicted], batch.sentences)[0] if len(predicted) else predicted.sum()

    def validation_losses(self, batch: SenerYaoBatch) -> dict[str, tuple[float, float]]:
        return {"prior_nll": (float(self._loss(self._predict(batch), batch)), len(batch.sentences.targets))}

    def generate(self, batch: SenerYaoBatch, decoding: Decoding) -> list[list[Generated]]:
        predicted = self._predict(batch)[self._rows_of(batch, decoding), None].expand(-1, 1 + decoding.samples, -1)
        return self._write(predicted, batch, dataclasses.replace(decoding, top_p=decoding.top_p or self.config.top_p))


def _packed(rows: np.ndarray, counts: np.ndarray) -> Sequences:
    longest_first = np.argsort(-counts, kind="stable")
    time, rank = np.nonzero(np.arange(counts.max())[:, None] < counts[longest_first])
    step = longest_first[rank]
    items = rows[(counts.cumsum() - counts)[step] + time]
    return Sequences(torch.from_numpy(items), torch.from_numpy(step), np.bincount(time).tolist())
