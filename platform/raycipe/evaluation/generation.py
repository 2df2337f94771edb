"""Records to predictions, in this process or in an actor of `evaluate`, with the controls that change the records."""

import dataclasses
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from raycipe.data.dataset import Piece
from raycipe.errors import UserError
from raycipe.evaluation.examples import Prediction
from raycipe.evaluation.references import ingredient_order
from raycipe.serving.bridge import Bridge
from raycipe.serving.generation import generate_for
from raycipe.serving.inputs import OwnPrecision
from raycipe.serving.model import load_again
from raycipe.storage.store import Store
from raycipe_models.corpus import StreamInfo
from raycipe_models.pictures import PICTURE_STREAM
from raycipe_models.proposals import propose
from raycipe_models.records import stream_names, stream_rows, unnest, with_stream
from raycipe_models.seeds import derive_seed
from raycipe_models.task import AnyTask, Decoding


def donors_for(piece: Piece, shards: Sequence[Piece], streams: Sequence[str]) -> pa.Table:
    """Its own shard and the one half-way round the split, since a sorted shard may hold one dish only."""
    own = [each.shard for each in shards].index(piece.shard)
    chosen = dict.fromkeys([own, (own + len(shards) // 2) % len(shards)])
    return pa.concat_tables(shards[index].read(streams) for index in chosen)


def with_others_features(records: pa.Table, donors: pa.Table, seed: int) -> pa.Table:
    """A step gets the same step of one donor, or where that has no features, one of the donor's that has."""
    ids, dishes = donors["id"].to_pylist(), donors["dish"].to_pylist()
    for stream in stream_names(records):
        offered, given = _clips(donors, stream), []
        usable = [index for index, clips in enumerate(offered) if any(map(len, clips))]
        for id_, dish, own in zip(
            records["id"].to_pylist(), records["dish"].to_pylist(), _clips(records, stream), strict=True
        ):
            if not any(map(len, own)):
                given += own
                continue
            others = [index for index in usable if ids[index] != id_]
            if not others:
                raise UserError(f"--other-video needs a second record with {stream} features: choose a larger --split")
            others = [index for index in others if dishes[index] != dish] or others
            theirs = offered[random.Random(derive_seed(seed, "donor", id_)).choice(others)]
            filled = [clip for clip in theirs if len(clip)]
            for step, clip in enumerate(own):
                same = theirs[step] if step < len(theirs) and len(theirs[step]) else filled[step % len(filled)]
                given.append(same if len(clip) else clip)
        records = with_stream(records, stream, np.concatenate(given), np.array(list(map(len, given))))
    return records


def _clips(records: pa.Table, stream: str) -> list[list[np.ndarray]]:
    """Each record's steps' rows."""
    rows, counts = stream_rows(records, stream)
    clips = np.split(rows, counts.cumsum()[:-1])
    return [clips[first:end] for first, end in pairwise(accumulate(unnest(records["sentence"])[1], initial=0))]


def predict_records(task: AnyTask, records: pa.Table, decoding: Decoding) -> list[Prediction]:
    """One prediction a record, from a task in `eval()` mode."""
    generated = generate_for(task, records, decoding)
    return [
        Prediction(
            id,
            [step.sentence for step in steps],
            [list(step.samples) for step in steps] if any(step.samples for step in steps) else [],
            [step.span for step in steps if step.span],
        )
        for id, steps in zip(records["id"].to_pylist(), generated, strict=True)
    ]


@dataclass(frozen=True)
class GeneratorSetup:
    ref: str
    checksum: str
    store: Store
    streams: Sequence[str]
    """The dataset's, in place of the model's own."""
    decoding: Decoding
    batch_size: int
    shuffle_ingredients: bool
    bridge: Bridge | None = None
    ranked: bool = False
    donors: tuple[Piece, ...] = ()
    """For the control that shows each step another video: the split's shards."""
    no_ingredients: bool = False
    prompt: str | None = None
    pictures: bool = False
    offered: Mapping[str, StreamInfo] = field(default_factory=dict)
    """The dataset's streams."""


class Generator:
    def __init__(self, job: GeneratorSetup, device: str) -> None:
        self._job = job
        self._inputs = load_again(job.ref, job.checksum, job.store, device, job.prompt).inputs
        self._task = self._inputs.task
        self._as_trained = OwnPrecision(self._task, job.offered, job.streams)

    def __call__(self, piece: Piece) -> list[Prediction]:
        job = self._job
        streams = [*job.streams, *[PICTURE_STREAM] * job.pictures]
        records = self._as_trained(piece.read(streams))
        if job.donors:
            donors = self._as_trained(donors_for(piece, job.donors, streams))
            records = with_others_features(records, donors, job.decoding.seed)
        records = self._inputs.from_dataset(records, job.streams, job.bridge)
        if job.shuffle_ingredients:
            records = with_shuffled_ingredients(records, job.decoding.seed)
        if job.no_ingredients:
            records = without_ingredients(records)
        return [
            prediction
            for start in range(0, len(records), job.batch_size)
            for prediction in self._predict(records.slice(start, job.batch_size))
        ]

    def _predict(self, records: pa.Table) -> list[Prediction]:
        decoding = self._job.decoding
        if not self._job.ranked:
            return predict_records(self._task, records, decoding)
        proposals = propose(
            self._task,
            records,
            decoding.samples or 1,
            decoding.seed,
            bfloat16=decoding.bfloat16,
            approximate=decoding.approximate,
        )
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
    return _with_columns(records, columns)


def without_ingredients(records: pa.Table) -> pa.Table:
    unlabelled = [[None] * len(steps) for steps in records["materials"].to_pylist()]
    return _with_columns(records, {"ingredients": [[]] * len(records), "materials": unlabelled})


def _with_columns(records: pa.Table, columns: dict[str, list]) -> pa.Table:
    for name, values in columns.items():
        field = records.schema.field(name)
        records = records.set_column(records.column_names.index(name), field, pa.array(values, field.type))
    return records


def cut(piece: Piece, size: int) -> list[Piece]:
    rows = piece.rows or tuple(range(len(piece)))
    if len(rows) <= size:
        return [piece]
    return [dataclasses.replace(piece, rows=rows[start : start + size]) for start in range(0, len(rows), size)]
