"""The first pass of preparation: records into unencoded shards, so that workers need only the store."""

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from raycipe.data.manifest import Tally
from raycipe.data.readers.base import Adjusted, Source, Unusable
from raycipe.errors import UserError
from raycipe.runtime.documents import Document
from raycipe.runtime.location import Location
from raycipe.runtime.progress import Progress
from raycipe_models.corpus import EncoderInfo
from raycipe_models.records import SPLITS, Procedure, to_table

SHARD_PROCEDURES = 512
SHARD_FEATURE_BYTES = 32 << 20


class StagedShard(BaseModel):
    name: str
    split: str
    procedures: int


class Staged(Document):
    encoder: EncoderInfo
    shards: list[StagedShard] = []
    stream_widths: dict[str, int] = {}
    has_speech: bool = False
    verbs: list[str]
    joins_names: bool
    dropped: Tally = Tally()
    adjusted: Tally = Tally()


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    # Snappy passes quickly over features, which do not compress.
    pq.write_table(table, sink, compression="snappy", write_statistics=False)
    return sink.getvalue().to_pybytes()


def stage(source: Source, encoder: EncoderInfo, folder: Location, shard_size: int | None) -> Staged:
    staged = Staged(encoder=encoder, verbs=source.verbs, joins_names=source.joins_names)
    waiting: dict[str, list[Procedure]] = {split: [] for split in SPLITS}
    waiting_bytes = dict.fromkeys(SPLITS, 0)

    def flush(split: str) -> None:
        shard = StagedShard(name=f"{split}-{len(staged.shards):06}", split=split, procedures=len(waiting[split]))
        (folder / f"{shard.name}.parquet").write_bytes(parquet_bytes(to_table(waiting[split], staged.stream_widths)))
        staged.shards.append(shard)
        waiting[split], waiting_bytes[split] = [], 0

    with Progress("Reading", None, " records") as progress:
        for record in source.records:
            if isinstance(record, Unusable | Adjusted):
                tally = staged.dropped if isinstance(record, Unusable) else staged.adjusted
                tally.add(record.reason, record.where)
                continue
            split = record.split = record.split or "train"
            waiting[split].append(record)
            waiting_bytes[split] += _note_streams(record, staged)
            if len(waiting[split]) >= (shard_size or SHARD_PROCEDURES) or waiting_bytes[split] >= SHARD_FEATURE_BYTES:
                flush(split)
            progress.advance()
    for split in SPLITS:
        if waiting[split]:
            flush(split)
    if not staged.shards:
        reasons = staged.dropped.describe() or "the files hold no records"
        raise UserError(f"no usable record was found: {reasons}")
    return staged


def _note_streams(procedure: Procedure, staged: Staged) -> int:
    """Record which streams exist, and return the bytes of this procedure's."""
    size = 0
    for step in procedure.steps:
        staged.has_speech |= bool(step.transcript)
        for name, rows in step.streams.items():
            width = staged.stream_widths.setdefault(name, rows.shape[1])
            if rows.shape[1] != width:
                raise UserError(f"{procedure.id}: its {name} features are {rows.shape[1]} wide, not {width}")
            size += rows.nbytes
    return size
