"""The second pass of preparation: tokenise and encode one staged shard."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from raycipe.data.footage import Footage
from raycipe.data.manifest import Tally
from raycipe.data.readers.annotations import VIDEO_STREAM
from raycipe.data.shards import EncodedShard, Moments, write_shard
from raycipe.data.staging import Staged, StagedShard, read_staged, staged_media
from raycipe.data.text_columns import TEXT_STREAMS, token_column, vector_column
from raycipe.runtime.location import Location
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.loading import reload_encoder
from raycipe_models.records import STREAM_PREFIX, Procedure, Step, from_table, to_table
from raycipe_models.seeds import derive_seed
from raycipe_models.text.tokens import join_names, tokenize

__all__ = ["EncodedShard", "Moments", "ShardEncoder", "encode_text"]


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
        self.encoder = reload_encoder(staged.encoder, device) if staged.encoder else None
        self.footage = Footage(staged.footage, self.encoder, device) if staged.footage else None
        self.widths = staged.stream_widths | ({VIDEO_STREAM: self.footage.encoder.width} if self.footage else {})
        wanted = ["text", "speech"] if staged.has_speech else ["text"]
        self.text_streams = [stream for stream in wanted if stream not in self.widths]

    def __call__(self, staged: StagedShard) -> int:
        staging = self.root / self.work / "staging"
        table = read_staged(staging, staged)
        dropped, adjusted = Tally(), Tally()
        if self.footage:
            kept = self.footage.encode(from_table(table), staged_media(table), dropped, adjusted)
            table = to_table(kept, self.widths)
        if self.shuffle_features:
            table = to_table(_with_shuffled_features(from_table(table), derive_seed(staged.name)), self.widths)
        encoded = write_shard(self._with_text(table), self.root, f"{self.work}/{staged.name}", staged.split)
        encoded.dropped, encoded.adjusted, encoded.staged_sha256 = dropped, adjusted, staged.sha256
        encoded.write(staging / f"{staged.name}.json")
        return staged.procedures

    def _with_text(self, table: pa.Table) -> pa.Table:
        # A shard that was staged before any record had a stream lacks its column.
        if any(STREAM_PREFIX + stream not in table.column_names for stream in self.widths):
            table = to_table(from_table(table), self.widths)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns["tokens"] = token_column(table, self.staged.joins_names)
        widths = dict(self.widths)
        for stream in self.text_streams:
            assert self.encoder is not None
            columns[STREAM_PREFIX + stream] = vector_column(table[TEXT_STREAMS[stream]], self.encoder)
            widths[stream] = self.encoder.width
        return pa.Table.from_pydict(columns, to_table([], widths).schema)


def _with_shuffled_features(procedures: list[Procedure], seed: int) -> list[Procedure]:
    """A `text` stream from files stays with its sentence."""
    steps = [step for procedure in procedures for step in procedure.steps]
    own = [{"text": step.streams.pop("text")} if "text" in step.streams else {} for step in steps]
    inputs = [(step.streams, step.transcript) for step in steps]
    for step, text, other in zip(steps, own, np.random.default_rng(seed).permutation(len(steps)), strict=True):
        step.streams, step.transcript = inputs[other][0] | text, inputs[other][1]
    return procedures
