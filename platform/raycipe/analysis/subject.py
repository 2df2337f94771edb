"""A model and the records to look at it on. All of it runs in this process."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from raycipe.data.dataset import Dataset, Piece
from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.prepare import resolve_dataset
from raycipe.errors import UserError, at_least
from raycipe.evaluation.examples import Prediction
from raycipe.evaluation.generation import predict_records
from raycipe.serving.inputs import OwnPrecision
from raycipe.serving.model import load
from raycipe.storage.store import Store, StoreLike, open_store
from raycipe_models.task import AnyTask, Decoding

_BATCH_SIZE = 16


@dataclass(frozen=True)
class Subject:
    dataset: Dataset
    split: str
    limit: int | None = None
    seed: int = 0
    task: AnyTask | None = None
    model: str | None = None
    beam: int = 1
    synthetic_model: bool = False

    def __post_init__(self) -> None:
        at_least("--limit", self.limit, 1)
        self.dataset.check_split(self.split)

    @classmethod
    def open(
        cls,
        model: str | None = None,
        data: str | None = None,
        *,
        split: str = "test",
        limit: int | None = None,
        seed: int = 0,
        store: StoreLike = None,
    ) -> Self:
        """Without `data`, the dataset that the model was trained on."""
        store = open_store(store)
        if model is None:
            if data is None:
                raise UserError("give --data, --model or both")
            return cls(dataset_without_ray(data, store), split, limit, seed)
        loaded = load(model, store)
        lineage = loaded.version.lineage
        dataset = dataset_without_ray(data, store) if data else Dataset.find(lineage.dataset, store)
        if dataset is None:
            raise UserError(
                f"the dataset {lineage.dataset}, which {loaded.ref} learned on, is not in {store}: give --data"
            )
        loaded.check_dataset(dataset)
        return cls(dataset, split, limit, seed, loaded.task, loaded.ref, loaded.beam, loaded.synthetic)

    def __str__(self) -> str:
        return f"{self.model} on " * bool(self.model) + f"{self.dataset.name}, {self.split} split"

    def describe(self) -> dict[str, Any]:
        synthetic = self.synthetic_model or self.dataset.manifest.synthetic
        return {"model": self.model, "dataset": self.dataset.name, "split": self.split, "synthetic": synthetic}

    @property
    def pieces(self) -> list[Piece]:
        return self.dataset.pieces(self.split, self.limit, self.seed)

    def batches(self, streams: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """With these streams as they are stored, or by default with the task's own, as it reads them."""
        tables: Iterable[pa.Table]
        if streams is None:
            assert self.task is not None
            own = self.task.config.streams
            as_trained = OwnPrecision(self.task, self.dataset.manifest.streams, own)
            tables = (as_trained(piece.read(own)) for piece in self.pieces)
        else:
            tables = (piece.read(streams) for piece in self.pieces)
        for records in tables:
            yield from (records.slice(first, _BATCH_SIZE) for first in range(0, len(records), _BATCH_SIZE))

    def outputs(self, samples: int = 0) -> Iterator[tuple[dict[str, Any], Prediction]]:
        """Each record's `ingredients` and `sentence` lists, and what the model writes for it."""
        assert self.task is not None
        for records in self.batches():
            written = predict_records(self.task, records, Decoding(samples, self.beam, self.seed))
            yield from zip(records.select(["ingredients", "sentence"]).to_pylist(), written, strict=True)


def dataset_without_ray(data: str, store: Store) -> Dataset:
    return resolve_dataset(data, store, PrepareConfig(workers=0))
