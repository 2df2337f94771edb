"""The second pass of preparation: tokenise and encode one staged shard."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from raycipe.data.manifest import Shard
from raycipe.data.staging import Staged, StagedShard, parquet_bytes
from raycipe.runtime.documents import Document
from raycipe.runtime.location import Location
from raycipe_models.corpus import Counts
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.loading import reload_encoder
from raycipe_models.records import Procedure, Step, from_table, step_means, to_table
from raycipe_models.seeds import derive_seed
from raycipe_models.text.tokens import join_names, tokenize


class Moments(BaseModel):
    steps: int
    total: list[float]
    squares: list[float]


class EncodedShard(Document):
    """Marks a shard as finished, and holds its part of the dataset's statistics."""

    shard: Shard
    counts: Counts
    moments: dict[str, Moments]


def encode_text(procedures: Sequence[Procedure], encoder: SentenceEncoder, joins_names: bool) -> None:
    """Fill in each step's tokens, and its `text` and `speech` streams."""
    texts: list[tuple[Step, str, str]] = []
    for procedure in procedures:
        for step in procedure.steps:
            step.tokens = tokenize(step.sentence)
            if joins_names:
                step.tokens = join_names(step.tokens, procedure.ingredients)
            spoken_or_written = (("text", step.sentence), ("speech", step.transcript))
            texts += [(step, stream, text) for stream, text in spoken_or_written if text]
    vectors = encoder.encode([text for _, _, text in texts])
    for (step, stream, _), vector in zip(texts, vectors, strict=True):
        step.streams[stream] = vector[None]


class ShardEncoder:
    def __init__(self, root: Location, work: str, staged: Staged, shuffle_features: bool, device: str) -> None:
        self.root, self.work, self.staged, self.shuffle_features = root, work, staged, shuffle_features
        self.encoder = reload_encoder(staged.encoder, device)
        encoded = ["text", "speech"] if staged.has_speech else ["text"]
        self.widths = staged.stream_widths | dict.fromkeys(encoded, self.encoder.width)

    def __call__(self, staged: StagedShard) -> int:
        staging = self.root / self.work / "staging"
        data = (staging / f"{staged.name}.parquet").read_bytes()
        procedures = from_table(pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False))
        steps = [step for procedure in procedures for step in procedure.steps]
        if self.shuffle_features:
            _shuffle_features(steps, derive_seed(staged.name))
        encode_text(procedures, self.encoder, self.staged.joins_names)
        table = to_table(procedures, self.widths)
        data = parquet_bytes(table)
        digest = hashlib.sha256(data).hexdigest()
        # Named by content, so that two jobs preparing the same data cannot overwrite each other's shards.
        path = f"{self.work}/{staged.name}-{digest[:8]}.parquet"
        (self.root / path).write_bytes(data)
        EncodedShard(
            shard=Shard(path=path, split=staged.split, procedures=len(table), steps=len(steps), sha256=digest),
            counts=_count(procedures, steps) if staged.split == "train" else Counts(),
            moments={stream: _moments(table, stream) for stream in self.widths},
        ).write(staging / f"{staged.name}.json")
        return len(table)


def _shuffle_features(steps: Sequence[Step], seed: int) -> None:
    inputs = [(step.streams, step.transcript) for step in steps]
    for step, other in zip(steps, np.random.default_rng(seed).permutation(len(steps)), strict=True):
        step.streams, step.transcript = inputs[other]


def _count(procedures: Sequence[Procedure], steps: Sequence[Step]) -> Counts:
    return Counts(
        words=Counter(token for step in steps for token in step.tokens),
        ingredients=Counter(name for procedure in procedures for name in procedure.ingredients),
        opening_words=Counter(step.tokens[0].lower() for step in steps if step.tokens and step.tokens[0].isalpha()),
        actions=Counter(action for step in steps for action in step.actions or ()),
    )


def _moments(table: pa.Table, stream: str) -> Moments:
    means, present = step_means(table, stream)
    rows = means[present].astype(np.float64)
    return Moments(steps=len(rows), total=rows.sum(0).tolist(), squares=np.square(rows).sum(0).tolist())
