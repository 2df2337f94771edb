"""Training a registered model further."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from raycipe.data.dataset import Dataset
from raycipe.errors import UserError
from raycipe.runs.run import Run
from raycipe.serving.model import load
from raycipe.serving.untuned import untuned_name
from raycipe.storage.configs import flatten, merge, read_yaml
from raycipe.storage.location import locate
from raycipe.storage.store import StoreLike, open_store
from raycipe.training.config import RunConfig
from raycipe.training.outcome import RunResult
from raycipe.training.start import Covered, coverage
from raycipe.training.train import train
from raycipe_models.catalog import task_type, use_task


@dataclass(frozen=True)
class FinetuneResult(RunResult):
    parent: str
    coverage: dict[str, Covered]


def finetuning_config(
    model: str, file: str | None = None, overrides: Mapping[str, Any] | None = None, store: StoreLike = None
) -> RunConfig:
    """The parent's preset and model settings, then that preset's changes for fine-tuning, the file and `overrides`."""
    if name := untuned_name(model):
        raise UserError(f"to tune {name}, use `raycipe train --task lm-captions --model.base {name}`")
    store = open_store(store)
    layers = [read_yaml(file) if file else {}, overrides or {}]
    given = flatten(merge(*layers))
    task = use_task(str(given["task"])) if "task" in given else None
    runs = Run.called(str(given["name"]), store) if given.get("name") else []
    begun = runs[0].record() if runs else None
    # An alias may have moved since the run began, perhaps to the run's own result.
    if begun and begun.parent and ":" not in model and begun.parent.partition(":")[0] == model.partition("@")[0]:
        model = begun.parent
    try:
        parent = load(model, store)
        ref, name, settings = parent.ref, parent.task.name, parent.task.config
        preset = given.get("preset") or parent.version.lineage.config["preset"]
    except UserError:
        if not (begun and begun.parent and begun.parent in (model, str(locate(model).target()))):
            raise
        own = RunConfig.stored(begun.config)  # the parent is gone, and the run's checkpoint stands without it
        ref, name, settings, preset = begun.parent, own.task, own.model, given.get("preset") or own.preset
    if task not in (None, name):
        raise UserError(f"{ref} is a {name} model, and fine-tuning cannot make it {task}")
    inherited = {"task": name, "preset": preset, "model": settings.model_dump(mode="json"), "data.limit": None}
    config = RunConfig.from_layers(inherited, task_type(name).finetuning.get(preset, {}), *layers, {"parent": ref})
    for key in task_type(name).fixed_settings:
        if getattr(config.model, key, None) != getattr(settings, key, None):
            raise UserError(f"model.{key} cannot change: fine-tuning keeps the vocabulary of {ref}")
    return config


def finetune(config: RunConfig, store: StoreLike = None) -> FinetuneResult:
    """Train `config.parent` further. Make the config with `finetuning_config`."""
    if config.parent is None:
        raise UserError("the config names no parent model: make it with raycipe.finetuning_config")
    store = open_store(store)
    result = train(config, store)
    dataset = Dataset.open(locate(Run.named(result.run, store).record().data.uri))
    covered = coverage(load(result.model, store).task, dataset.counts())  # it has its parent's vocabulary
    return FinetuneResult(**dataclasses.asdict(result), parent=config.parent, coverage=covered)
