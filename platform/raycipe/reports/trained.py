"""A run or a registered model, as one thing to report on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from raycipe.data.dataset import Dataset
from raycipe.errors import UserError
from raycipe.evaluation.metric_names import MENTIONS, ProtocolName, protocol_of
from raycipe.registry.model_files import WEIGHTS
from raycipe.registry.registry import Registry
from raycipe.registry.version import Version
from raycipe.reports.tables import Floors, fair_floors
from raycipe.runs.best import RUN_PREFIX, Best
from raycipe.runs.run import Run
from raycipe.serving.model import load
from raycipe.storage.documents import passing_over_damage
from raycipe.storage.store import Store
from raycipe.sweeps.records import run_state
from raycipe_models.catalog import task_paths, task_type
from raycipe_models.task import AnyTask


@dataclass(frozen=True)
class Trained:
    """A run stands for its best checkpoint so far. It may have none yet, and a version may have lost its run."""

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
    version: Version | None = None
    ref: str | None = None

    @classmethod
    def of_run(cls, run: Run, store: Store, versions: list[Version]) -> Self:
        record = run.record()
        if (best := Best.find(run)) is None:
            data = record.data
            return cls(run.name, store, record.config, data.name, data.fingerprint, data.synthetic, 0, {}, run)
        own = best.version.origin, best.version.files[WEIGHTS]
        version = next((each for each in versions if (each.origin, each.files.get(WEIGHTS)) == own), None)
        ref = version.ref if version else best.ref
        return replace(cls.of_version(best.version, ref, store), name=run.name, version=version or best.version)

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
    def registered_as(self) -> str | None:
        return None if self.ref and self.ref.startswith(RUN_PREFIX) else self.ref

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
        if self.ref is None:
            raise UserError(f"{self.name} has no trained checkpoint")
        return load(self.ref, self.store).task

    def own_dataset(self) -> Dataset:
        """The dataset that it trained on. It is looked up by name before its URI, as the store may have moved."""
        places = [self.dataset, *([self.run.record().data.uri] if self.run else [])]
        if dataset := Dataset.with_fingerprint(self.fingerprint, places, self.store):
            return dataset
        raise UserError(f"the dataset {self.dataset}, which {self.name} was trained on, is not in {self.store}")


def all_versions(store: Store) -> list[Version]:
    registry = Registry(store)
    return [version for name in registry.names() for version in registry.versions(name)]
