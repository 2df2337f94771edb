"""The actor that generates for `evaluate`."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from raycipe.data.dataset import Piece
from raycipe.evaluation.examples import Prediction
from raycipe.evaluation.generation import predict_records
from raycipe.evaluation.other_video import donors_for, with_others_features
from raycipe.evaluation.references import ingredient_order
from raycipe.registry.model import load_again
from raycipe.runtime.store import Store
from raycipe.transfer.bridge import Bridge
from raycipe_models.proposals import propose
from raycipe_models.records import STREAM_PREFIX
from raycipe_models.task import Decoding


@dataclass(frozen=True)
class Job:
    ref: str
    checksum: str
    store: Store
    streams: Mapping[str, str]
    """The dataset's name for a stream -> the model's."""
    decoding: Decoding
    batch_size: int
    shuffle_ingredients: bool
    bridge: Bridge | None = None
    ranked: bool = False
    donors: tuple[Piece, ...] = ()
    """For the control that shows each step another video: the split's shards."""


class Generator:
    def __init__(self, job: Job, device: str) -> None:
        self._job = job
        self._task = load_again(job.ref, job.checksum, job.store, device).task

    def __call__(self, piece: Piece) -> list[Prediction]:
        job = self._job
        names = {STREAM_PREFIX + theirs: STREAM_PREFIX + own for theirs, own in job.streams.items()}
        records = piece.read(list(job.streams))
        if job.donors:
            records = with_others_features(records, donors_for(piece, job.donors, list(job.streams)), job.decoding.seed)
        records = records.rename_columns([names.get(column, column) for column in records.column_names])
        if job.bridge:
            records = job.bridge.carry(records, "text", "text")
        if job.shuffle_ingredients:
            records = with_shuffled_ingredients(records, job.decoding.seed)
        return [
            prediction
            for start in range(0, len(records), job.batch_size)
            for prediction in self._predict(records.slice(start, job.batch_size))
        ]

    def _predict(self, records: pa.Table) -> list[Prediction]:
        decoding = self._job.decoding
        if not self._job.ranked:
            return predict_records(self._task, records, decoding)
        proposals = propose(self._task, records, decoding.samples or 1, decoding.seed, bfloat16=decoding.bfloat16)
        return [
            Prediction(id_, [chosen[0] if chosen else "" for chosen in steps], steps if decoding.samples else [])
            for id_, steps in zip(records["id"].to_pylist(), proposals, strict=True)
        ]


def with_shuffled_ingredients(records: pa.Table, seed: int) -> pa.Table:
    """Each step's `materials` still point at the same ingredients."""
    columns: dict[str, list] = {"ingredients": [], "materials": []}
    for row in records.select(["id", *columns]).to_pylist():
        order = ingredient_order(row["id"], len(row["ingredients"]), seed)
        columns["ingredients"].append([row["ingredients"][old] for old in order])
        columns["materials"].append([used and sorted(map(order.index, used)) for used in row["materials"]])
    for name, values in columns.items():
        field = records.schema.field(name)
        records = records.set_column(records.column_names.index(name), field, pa.array(values, field.type))
    return records


def cut(piece: Piece, size: int) -> list[Piece]:
    rows = piece.rows or tuple(range(len(piece)))
    if len(rows) <= size:
        return [piece]
    return [dataclasses.replace(piece, rows=rows[start : start + size]) for start in range(0, len(rows), size)]
