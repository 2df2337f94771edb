"""Writing a finished shard, with its part of the dataset's statistics."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from raycipe.data.manifest import Shard, Tally, id_hash
from raycipe.data.staging import parquet_bytes
from raycipe.runtime.documents import Document
from raycipe.runtime.location import Location
from raycipe_models.corpus import Counts
from raycipe_models.records import step_means, stream_names, unnest


class Moments(BaseModel):
    steps: int
    total: list[float]
    squares: list[float]


class EncodedShard(Document):
    """Marks a shard as finished, and holds its part of the dataset's statistics."""

    IF_CHANGED = "refuse"
    REMEDY = "Run the command again"

    shard: Shard
    counts: Counts
    moments: dict[str, Moments]
    staged_sha256: str | None = None
    id_hashes: list[int] = []
    dropped: Tally = Tally()
    adjusted: Tally = Tally()


def write_shard(table: pa.Table, root: Location, stem: str, split: str) -> EncodedShard:
    data = parquet_bytes(table)
    digest = hashlib.sha256(data).hexdigest()
    # Named by content, so that two jobs preparing the same data cannot overwrite each other's shards.
    path = f"{stem}-{digest[:8]}.parquet"
    if len(table):
        (root / path).write_bytes(data)
    steps = len(unnest(table["sentence"])[0])
    return EncodedShard(
        shard=Shard(path=path, split=split, procedures=len(table), steps=steps, sha256=digest),
        counts=_count(table) if split == "train" else Counts(),
        moments={stream: _moments(table, stream) for stream in stream_names(table)},
        id_hashes=list(map(id_hash, table["id"].to_pylist())),
    )


def _count(table: pa.Table) -> Counts:
    tokens, lengths = unnest(unnest(table["tokens"])[0])
    opening_words: dict[str, int] = {}
    for word, count in _occurrences(tokens.take((lengths.cumsum() - lengths)[lengths > 0])).items():
        if word.isalpha():
            opening_words[word.lower()] = opening_words.get(word.lower(), 0) + count
    return Counts(
        words=_occurrences(tokens),
        ingredients=_occurrences(unnest(table["ingredients"])[0]),
        opening_words=opening_words,
        actions=_occurrences(unnest(table["actions"])[0].flatten()),
    )


def _occurrences(words: pa.Array) -> dict[str, int]:
    counted = pc.value_counts(words)
    return dict(zip(counted.field("values").to_pylist(), counted.field("counts").to_numpy().tolist(), strict=True))


def _moments(table: pa.Table, stream: str) -> Moments:
    means, present = step_means(table, stream)
    rows = means[present].astype(np.float64)
    return Moments(steps=len(rows), total=rows.sum(0).tolist(), squares=np.square(rows).sum(0).tolist())
