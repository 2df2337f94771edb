"""Writing a finished shard, and adding up the shards' counts and statistics."""

import hashlib
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from raycipe.data.manifest import CountsDocument, Shard, Tally, id_hash
from raycipe.data.preparation.staging import parquet_bytes
from raycipe.storage.documents import Document, digest
from raycipe.storage.location import Location
from raycipe_models.corpus import Counts, EncoderInfo, StreamInfo
from raycipe_models.records import step_means, stream_names, unnest

_CONSTANT_BELOW = 1e-6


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


class Totals:
    def __init__(self) -> None:
        self.shards: list[Shard] = []
        self.dropped, self.adjusted = Tally(), Tally()
        self.filled: set[str] = set()
        """The streams that some step has."""
        self._id_hashes = bytearray()
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._steps: Counter[str] = Counter()
        self._sums: dict[str, np.ndarray] = {}

    def add(self, encoded: EncodedShard) -> None:
        if encoded.shard.procedures:
            self.shards.append(encoded.shard)
        self._id_hashes += np.array(encoded.id_hashes, "<u4").tobytes()
        self.dropped.merge(encoded.dropped)
        self.adjusted.merge(encoded.adjusted)
        for kind, counts in encoded.counts:
            self._counts[kind].update(counts)
        for stream, moments in encoded.moments.items():
            sums = self._sums.setdefault(stream, np.zeros((2, len(moments.total))))
            if moments.steps:
                self.filled.add(stream)
            if encoded.shard.split == "train":
                self._steps[stream] += moments.steps
                sums += [moments.total, moments.squares]

    def fingerprint(self, verbs: list[str], references_digest: str | None = None) -> str:
        return digest([[shard.sha256 for shard in self.shards], verbs, *filter(None, [references_digest])])

    def write_ids(self, root: Location, work: str) -> str | None:
        """The manifest's `ids_path`: None if an earlier release encoded some of the shards."""
        if len(self._id_hashes) != 4 * sum(shard.procedures for shard in self.shards):
            return None
        (root / (path := f"{work}/ids.bin")).write_bytes(bytes(self._id_hashes))
        return path

    @property
    def ids_sha256(self) -> str:
        return hashlib.sha256(self._id_hashes).hexdigest()

    def counts(self) -> CountsDocument:
        return CountsDocument.model_validate(self._counts)

    def streams(self, encoder: EncoderInfo | None) -> dict[str, StreamInfo]:
        streams = {}
        for stream, sums in self._sums.items():
            mean, mean_square = sums / max(1, self._steps[stream])
            std = np.sqrt(np.maximum(mean_square - mean**2, 0))
            streams[stream] = StreamInfo(
                width=len(mean),
                encoder=encoder if stream in ("text", "speech") else None,
                mean=mean.tolist(),
                # Dividing a constant dimension by its spread would only blow up rounding errors.
                std=np.where(std < _CONSTANT_BELOW, 1.0, std).tolist(),
            )
        return streams
