"""A run or a registered model, as one thing to report on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from raycipe.data.dataset import Dataset
from raycipe.errors import UserError
from raycipe.evaluation.metric_names import MENTIONS, ProtocolName, protocol_of
from raycipe.registry.model_files import WEIGHTS, task_from_files
from raycipe.registry.registry import Registry
from raycipe.registry.version import Version
from raycipe.reports.tables import Floors, fair_floors
from raycipe.runs.checkpoints import Checkpoint, Checkpoints
from raycipe.runs.run import Run
from raycipe.serving.model import load
from raycipe.storage.documents import passing_over_damage
from raycipe.storage.location import NotFound
from raycipe.storage.store import Store
from raycipe.sweeps.records import run_state
from raycipe_models.catalog import task_paths, task_type
from raycipe_models.task import AnyTask


@dataclass(frozen=True)
class Trained:
    """A run stands for its best checkpoint so far. It may have no version yet, and a version may have lost its run."""

    name: str
    store: Store
    config: dict[str, Any]
    dataset: str
    fingerprint: str
    synthetic: bool
    step: int
    metrics: dict[str, float]
    """On validation data."""
    run: Run | None
    version: Version | None
    ref: str | None

    @classmethod
    def of_run(cls, run: Run, store: Store, versions: list[Version]) -> Self:
        record = run.record()
        best = _best_checkpoint(run)
        step = best.step if best else 0
        own = (f"{record.uid}/{step}", best.files.get(f"model/{WEIGHTS}") if best else None)
        version = next((each for each in versions if (each.origin, each.files.get(WEIGHTS)) == own), None)
        config = record.config
        with suppress(NotFound), passing_over_damage():
            config = run.attempt_record(best.attempt).config if best else config
        return cls(
            name=run.name,
            store=store,
            config=config,
            dataset=record.data.name,
            fingerprint=record.data.fingerprint,
            synthetic=record.data.synthetic,
            step=step,
            metrics=next((each.metrics for each in best.validations if each.step == step), {}) if best else {},
            run=run,
            version=version,
            ref=version.ref if version else None,
        )

    @classmethod
    def of_version(cls, version: Version, ref: str, store: Store) -> Self:
        lineage = version.lineage
        run = Run.named(lineage.run, store)
        is_own = False
        with passing_over_damage():
            is_own = run.exists() and version.origin == f"{run.record().uid}/{lineage.step}"
        return cls(
            name=ref if ref == version.ref else f"{version.ref} (exported)",
            store=store,
            config=lineage.config,
            dataset=lineage.dataset,
            fingerprint=lineage.data_fingerprint,
            synthetic=version.synthetic,
            step=lineage.step,
            metrics=version.metrics,
            run=run if is_own else None,
            version=version,
            ref=ref,
        )

    @property
    def kind(self) -> str:
        return " ".join(filter(None, [self.config["task"], self.config["model"].get("variant")]))

    @property
    def is_installed(self) -> bool:
        return self.config["task"] in task_paths()

    @property
    def protocol(self) -> ProtocolName:
        if self.is_installed:
            return protocol_of(task_type(self.config["task"]))
        # Another package's task, which is not installed here: its scores tell.
        return "step" if self.metrics.keys() & MENTIONS["step"] else "paragraph"

    @property
    def state(self) -> str:
        return run_state(self.run, self.store).replace("_", " ") if self.run else "registered"

    @property
    def parent(self) -> str | None:
        """The model that it was fine-tuned from."""
        return self.config.get("parent")

    @property
    def floors(self) -> Floors:
        status = self.run.status() if self.run else None
        return fair_floors(status.floors, self.protocol) if status else {}

    def describe_input(self, streams: Sequence[str] = ()) -> str:
        model = self.config["model"]
        return ", ".join(streams or model["streams"]) + ", shuffled ingredients" * model.get("shuffle_ingredients", 0)

    def load_task(self) -> AnyTask:
        if self.ref:
            return load(self.ref, self.store).task
        best = _best_checkpoint(self.run) if self.run else None
        if self.run is None or best is None or not best.step:
            raise UserError(f"{self.name} has no trained checkpoint")
        return task_from_files(Checkpoints(self.run).read(best, "model"), self.name)

    def own_dataset(self) -> Dataset:
        """By name first, as the store may have moved since."""
        for place in [self.dataset, *([self.run.record().data.uri] if self.run else [])]:
            dataset = Dataset.find(place, self.store)
            if dataset and dataset.manifest.fingerprint == self.fingerprint:
                return dataset
        raise UserError(f"the dataset {self.dataset}, which {self.name} was trained on, is not in {self.store}")


def all_versions(store: Store) -> list[Version]:
    registry = Registry(store)
    return [version for name in registry.names() for version in registry.versions(name)]


def _best_checkpoint(run: Run) -> Checkpoint | None:
    checkpoints = Checkpoints(run)
    latest = checkpoints.latest()
    ranked = latest.ranked(run.record().config["validation"]["metric"]) if latest else []
    return checkpoints.get(ranked[0].checkpoint) if ranked else latest
