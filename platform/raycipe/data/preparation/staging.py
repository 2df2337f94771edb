"""The first pass of preparation: records into unencoded shards, so that workers need only the store."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from raycipe.data.manifest import Tally
from raycipe.data.readers.annotations import span
from raycipe.data.readers.base import Adjusted, Filmed, Media, Source, Unusable
from raycipe.errors import Damaged, UserError
from raycipe.media.video import Limits
from raycipe.storage.documents import Document
from raycipe.storage.location import Location
from raycipe.utils.terminal import Progress
from raycipe_models.corpus import EncoderInfo
from raycipe_models.records import SPLITS, Procedure, to_table, with_cue_columns, without_empty_cue_columns

SHARD_PROCEDURES = 512
SHARD_FEATURE_BYTES = 32 << 20
SHARD_FRAMES = 256
"""About a minute of a CPU core, so that a few videos already spread over the actors."""
_MEDIA_COLUMN = "media"


class StagedShard(BaseModel):
    name: str
    split: str
    procedures: int
    sha256: str | None = None
    """None if an earlier release staged it."""


class MediaPlan(BaseModel):
    """How the actors turn pictures or video files into streams."""

    encoder: EncoderInfo
    frame_rate: float | None = None
    """None for pictures."""
    whisper: str | None = None
    limits: Limits = Limits()
    keep_pictures: bool = False


class Staged(Document):
    IF_CHANGED = "refuse"

    encoder: EncoderInfo | None
    """None if no text is to be encoded."""
    footage: MediaPlan | None = None
    shards: list[StagedShard] = []
    stream_widths: dict[str, int] = {}
    has_speech: bool = False
    verbs: list[str]
    joins_names: bool
    dropped: Tally = Tally()
    adjusted: Tally = Tally()
    named_splits: Tally = Tally()
    references_digest: str | None = None


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    # Snappy passes quickly over features, which do not compress.
    pq.write_table(without_empty_cue_columns(table), sink, compression="snappy", write_statistics=False)
    return sink.getvalue().to_pybytes()


def read_staged(folder: Location, shard: StagedShard) -> pa.Table:
    file = folder / f"{shard.name}.parquet"
    data = file.read_bytes()
    with suppress(pa.ArrowException, OSError):
        if shard.sha256 in (None, hashlib.sha256(data).hexdigest()):
            return with_cue_columns(pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False))
    raise Damaged(f"{file} is damaged. Run the command again, which writes it anew")


def staged_media(table: pa.Table) -> list[Media]:
    return list(map(Media.model_validate_json, table[_MEDIA_COLUMN].to_pylist()))


@dataclass
class _Waiting:
    procedures: list[Procedure] = field(default_factory=list)
    feature_bytes: int = 0
    frames: float = 0


def stage(
    source: Source,
    encoder: EncoderInfo | None,
    folder: Location,
    shard_size: int | None,
    footage: MediaPlan | None = None,
    shard_frames: float = SHARD_FRAMES,
) -> Staged:
    staged = Staged(encoder=encoder, footage=footage, verbs=source.verbs, joins_names=source.joins_names)
    staged.has_speech = bool(footage and footage.whisper)
    waiting = {split: _Waiting() for split in SPLITS}

    def flush(split: str) -> None:
        procedures, waiting[split] = waiting[split].procedures, _Waiting()
        shard = StagedShard(name=f"{split}-{len(staged.shards):06}", split=split, procedures=len(procedures))
        table = to_table(procedures, staged.stream_widths)
        if footage:
            table = table.append_column(_MEDIA_COLUMN, [[_media(each).model_dump_json() for each in procedures]])
        data = parquet_bytes(table)
        shard.sha256 = hashlib.sha256(data).hexdigest()
        (folder / f"{shard.name}.parquet").write_bytes(data)
        staged.shards.append(shard)

    with Progress("Reading", None, " records") as progress:
        for record in source.records:
            if isinstance(record, Unusable | Adjusted):
                tally = staged.dropped if isinstance(record, Unusable) else staged.adjusted
                tally.add(record.reason, record.where)
                continue
            split = record.split = record.split or "train"
            held = waiting[split]
            held.procedures.append(record)
            held.feature_bytes += _note_streams(record, staged)
            if footage:
                held.frames += _frames(record, footage.frame_rate or 0)
            full = len(held.procedures) >= (shard_size or SHARD_PROCEDURES)
            if full or held.feature_bytes >= SHARD_FEATURE_BYTES or held.frames >= shard_frames:
                flush(split)
            progress.advance()
    for split in SPLITS:
        if waiting[split].procedures:
            flush(split)
    if not staged.shards:
        raise nothing_usable(staged.dropped)
    staged.named_splits = source.named_splits
    return staged


def nothing_usable(dropped: Tally) -> UserError:
    return UserError(f"no usable record was found: {dropped.describe() or 'the files hold no records'}")


def _media(procedure: Procedure) -> Media:
    return procedure.media if isinstance(procedure, Filmed) else Media()


def _frames(procedure: Procedure, frame_rate: float) -> float:
    """About how many will be encoded."""
    media = _media(procedure)
    if media.video:
        return frame_rate * (procedure.duration or max(span(step)[1] for step in procedure.steps))
    return sum(map(len, media.pictures.values()))


def _note_streams(procedure: Procedure, staged: Staged) -> int:
    """Record which streams exist, and return the bytes of this procedure's."""
    size = 0
    for step in procedure.steps:
        if step.transcript:
            staged.has_speech = True
        for name, rows in step.streams.items():
            width = staged.stream_widths.setdefault(name, rows.shape[1])
            if rows.shape[1] != width:
                raise UserError(f"{procedure.id}: its {name} features are {rows.shape[1]} wide, not {width}")
            size += rows.nbytes
    return size
