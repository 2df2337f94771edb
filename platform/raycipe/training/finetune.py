"""Training a registered model further."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from raycipe.data.dataset import Dataset
from raycipe.errors import UserError
from raycipe.registry.model import load
from raycipe.runtime.configs import flatten, merge, read_yaml
from raycipe.runtime.location import locate
from raycipe.runtime.store import StoreLike, open_store
from raycipe.training.config import RunConfig
from raycipe.training.coverage import Covered, coverage
from raycipe.training.outcome import RunResult
from raycipe.training.run import Run
from raycipe.training.train import train


@dataclass(frozen=True)
class FinetuneResult(RunResult):
    parent: str
    coverage: dict[str, Covered]


def finetuning_config(
    model: str, file: str | None = None, overrides: Mapping[str, Any] | None = None, store: StoreLike = None
) -> RunConfig:
    """The parent's preset and model settings, then that preset's changes for fine-tuning, the file and `overrides`."""
    store = open_store(store)
    layers = [read_yaml(file) if file else {}, overrides or {}]
    given = flatten(merge(*layers))
    if given.get("name") and ":" not in model and (run := Run.named(str(given["name"]), store)).exists():
        # An alias may have moved since the run began, perhaps to the run's own result.
        first = run.record().parent or ""
        model = first if first.partition(":")[0] == model.partition("@")[0] else model
    parent = load(model, store)
    task, preset = parent.task, given.get("preset") or parent.version.lineage.config["preset"]
    if given.get("task", task.name) != task.name:
        raise UserError(f"{parent.ref} is a {task.name} model, and fine-tuning cannot make it {given['task']}")
    inherited = {"task": task.name, "preset": preset, "model": task.config.model_dump(mode="json"), "data.limit": None}
    config = RunConfig.from_layers(inherited, task.finetuning.get(preset, {}), *layers, {"parent": parent.ref})
    for key in task.fixed_settings:
        if getattr(config.model, key, None) != getattr(task.config, key, None):
            raise UserError(f"model.{key} cannot change: fine-tuning keeps the vocabulary of {parent.ref}")
    return config


def finetune(config: RunConfig, store: StoreLike = None) -> FinetuneResult:
    """Train `config.parent` further. Make the config with `finetuning_config`."""
    if config.parent is None:
        raise UserError("the config names no parent model: make it with raycipe.finetuning_config")
    store = open_store(store)
    result = train(config, store)
    dataset = Dataset.open(locate(Run.named(result.run, store).record().data.uri))
    covered = coverage(load(config.parent, store).task, dataset.counts())
    return FinetuneResult(**dataclasses.asdict(result), parent=config.parent, coverage=covered)
