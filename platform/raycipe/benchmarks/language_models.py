"""A language model's training step, against a bare `transformers` loop on the same examples."""

import copy
import random
from functools import partial
from typing import Any

import pyarrow as pa
import torch
from torch.nn.functional import pad

from raycipe.benchmarks.config import BenchmarkConfig, Case
from raycipe.benchmarks.machine import chosen_device, seconds_of, torch_threads
from raycipe.benchmarks.models import TrainingStep
from raycipe.data.sample.generator import sample_procedures
from raycipe.training.config import RunConfig
from raycipe.training.update import uses_bfloat16
from raycipe_models.corpus import Corpus, Counts
from raycipe_models.lm.network import IGNORED
from raycipe_models.lm.task import TextBatch
from raycipe_models.records import to_table
from raycipe_models.schedules import OptimConfig

_MOST_SENTENCES_SAID = 5


class BareStep:
    """The loop of the library's own tutorial: one padded batch, the model's own loss, clipping and AdamW."""

    def __init__(self, network: Any, optim: OptimConfig, precision: str) -> None:
        self.network, self.clip_norm, self.bfloat16 = network.train(), optim.clip_norm, precision == "bfloat16"
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.AdamW(self.weights, optim.lr, weight_decay=optim.weight_decay, fused=True)

    def prepare(self, batch: TextBatch) -> dict[str, torch.Tensor]:
        def joined(field: str, value: int) -> torch.Tensor:
            parts = [getattr(group, field) for group in batch.groups]
            width = max(part.shape[1] for part in parts)
            return torch.cat([pad(part, (0, width - part.shape[1]), value=value) for part in parts])

        inputs = {"input_ids": joined("inputs", 0), "attention_mask": joined("mask", 0)}
        inputs["labels"] = joined("labels", IGNORED)
        if not self.network.config.is_encoder_decoder:
            inputs["shift_labels"] = inputs["labels"]  # ours are shifted already
        return inputs

    def __call__(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        device = self.network.device
        self.optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=self.bfloat16):
            loss = self.network(**{key: value.to(device) for key, value in inputs.items()}, use_cache=False).loss
        loss.backward()
        if self.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.weights, self.clip_norm)
        self.optimizer.step()
        return loss.detach()


def narrated_recipes(count: int, seed: int) -> pa.Table:
    """The synthetic sample, with some of a recipe's sentences as each step's speech."""
    chance, recipes = random.Random(seed), list(sample_procedures(count, seed))
    for recipe in recipes:
        sentences = [step.sentence for step in recipe.steps]
        for step in recipe.steps:
            step.transcript = " ".join(chance.choices(sentences, k=chance.randint(1, _MOST_SENTENCES_SAID)))
    return to_table(recipes, {})


def language_model_case(name: str, options: BenchmarkConfig) -> Case:
    """Our step also builds and tokenises its prompts, which the baseline is given."""
    given = {"train.batch_size": options.batch_size, "model.base": options.base}
    given["preset"] = options.preset if "preset" in options.model_fields_set else None
    config = RunConfig.load(overrides={k: v for k, v in given.items() if v}, task=name.removesuffix("-train"))
    device, size = chosen_device(options.device), config.train.batch_size
    precision = "bfloat16" if uses_bfloat16("auto", device) else "float32"
    task = config.task_type.create(config.model, Corpus(Counts(), {}, [])).to(device)
    bare = BareStep(copy.deepcopy(task.network), config.optim, precision)
    ours = TrainingStep(task, config.optim, precision)
    rounds = []
    with torch_threads(options.threads):
        for seed in range(1 + options.repeats):
            records = narrated_recipes(size, seed)
            inputs = bare.prepare(task.collate(records, training=True, seed=ours.clock.step))
            seconds = seconds_of(partial(ours, records), device), seconds_of(partial(bare, inputs), device)
            rounds.append((size / seconds[0], size / seconds[1]))
    details: dict[str, Any] = {"batch_size": size, "base": task.config.base, "preset": config.preset}
    return Case.of_rounds(name, "bare transformers loop", "recipes/s", rounds[1:], precision, **details)
