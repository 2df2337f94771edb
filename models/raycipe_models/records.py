"""The one record that both models read, as Python objects and as an Arrow table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SPLITS = ("train", "val", "test")
STREAM_PREFIX = "stream."

CountT = TypeVar("CountT", float, np.ndarray)


class Cue(NamedTuple):
    """Some words of a video's speech, and when they are said."""

    start: float
    end: float
    text: str


def speaking_seconds(words: CountT) -> CountT:
    """How long it takes to say so many at a cook's pace."""
    return 1 + words / 2.5


@dataclass
class Step:
    sentence: str = ""
    tokens: list[str] = field(default_factory=list)
    """The sentence's words and punctuation, case kept. Preparation fills them in."""
    start: float | None = None
    end: float | None = None
    transcript: str | None = None
    materials: list[int] | None = None
    """Positions in the ingredient list that this step uses; None where the source has no such labels."""
    actions: list[str] | None = None
    """Verbs performed in this step; None where the source has no such labels."""
    streams: dict[str, np.ndarray] = field(default_factory=dict)
    """Features by stream name, each `[rows, width]`. A step may lack a stream."""


@dataclass
class Procedure:
    """A written recipe or a video."""

    id: str
    steps: list[Step]
    ingredients: list[str] = field(default_factory=list)
    dish: str = ""
    split: str | None = None
    duration: float | None = None
    cues: list[Cue] | None = None
    """All that is said, between the steps too. None without a transcript, and empty if nobody speaks."""
    aligned_cues: list[Cue] | None = None
    """Speech whose times were estimated from the true steps. They give those away, so may only make targets."""


_PROCEDURE_COLUMNS = {
    "id": pa.string(),
    "split": pa.string(),
    "dish": pa.string(),
    "duration": pa.float64(),
    "ingredients": pa.list_(pa.string()),
}
_STEP_COLUMNS = {
    "sentence": pa.string(),
    "tokens": pa.list_(pa.string()),
    "start": pa.float64(),
    "end": pa.float64(),
    "transcript": pa.string(),
    "materials": pa.list_(pa.int32()),
    "actions": pa.list_(pa.string()),
}
_CUE_COLUMNS = ("cues", "aligned_cues")
_CUES = pa.list_(pa.struct({"start": pa.float64(), "end": pa.float64(), "text": pa.string()}))


def to_table(procedures: Sequence[Procedure], stream_widths: Mapping[str, int]) -> pa.Table:
    """One row a procedure. Each step field is a list column with one entry a step.

    A step's features are one blob of little-endian float32 rows, which Parquet reads far faster than nested
    lists of numbers. A step without the stream has an empty blob.
    """
    fields, arrays = [], []
    for name, kind in _PROCEDURE_COLUMNS.items():
        fields.append(pa.field(name, kind))
        arrays.append([getattr(procedure, name) for procedure in procedures])
    for name, kind in _STEP_COLUMNS.items():
        fields.append(pa.field(name, pa.list_(kind)))
        arrays.append([[getattr(step, name) for step in procedure.steps] for procedure in procedures])
    for name in _CUE_COLUMNS:
        fields.append(pa.field(name, _CUES))
        arrays.append([getattr(procedure, name) for procedure in procedures])
    for name, width in stream_widths.items():
        kind = pa.list_(pa.large_binary())
        fields.append(pa.field(STREAM_PREFIX + name, kind, metadata={"width": str(width)}))
        arrays.append([[_blob(step, name, width) for step in procedure.steps] for procedure in procedures])
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _blob(step: Step, stream: str, width: int) -> bytes:
    if stream not in step.streams:
        return b""
    rows = step.streams[stream]
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"stream {stream!r} must be [rows, {width}], not {list(rows.shape)}")
    return rows.astype("<f4", copy=False).tobytes()


def from_table(records: pa.Table) -> list[Procedure]:
    widths = {name: _width(records, name) for name in stream_names(records)}
    procedures = []
    for row in with_cue_columns(records).to_pylist():
        steps = [
            Step(
                **{name: row[name][index] for name in _STEP_COLUMNS},
                streams={
                    name: np.frombuffer(blob, "<f4").reshape(-1, width)
                    for name, width in widths.items()
                    if (blob := row[STREAM_PREFIX + name][index])
                },
            )
            for index in range(len(row["sentence"]))
        ]
        speech: dict[str, Any] = {name: row[name] and [Cue(**cue) for cue in row[name]] for name in _CUE_COLUMNS}
        procedures.append(Procedure(steps=steps, **{name: row[name] for name in _PROCEDURE_COLUMNS}, **speech))
    return procedures


def without_empty_cue_columns(records: pa.Table) -> pa.Table:
    """As records are stored, so that the fingerprint of data without transcripts is the same in every release."""
    present = [name for name in _CUE_COLUMNS if name in records.column_names]
    return records.drop_columns([name for name in present if records[name].null_count == len(records)])


def with_cue_columns(records: pa.Table) -> pa.Table:
    for place, name in enumerate(_CUE_COLUMNS, len(_PROCEDURE_COLUMNS) + len(_STEP_COLUMNS)):
        if name not in records.column_names:
            records = records.add_column(place, pa.field(name, _CUES), pa.nulls(len(records), _CUES))
    return records


def whole_transcripts(records: pa.Table) -> list[str]:
    """The text of each that there is."""
    found = (cues for name in _CUE_COLUMNS for cues in records[name].drop_null().to_pylist())
    return [" ".join(cue["text"] for cue in cues) for cues in found]


def columns_with(streams: Sequence[str]) -> list[str]:
    """All columns but the features of other streams."""
    return [*_PROCEDURE_COLUMNS, *_STEP_COLUMNS, *_CUE_COLUMNS, *(STREAM_PREFIX + name for name in streams)]


def stream_names(records: pa.Table) -> list[str]:
    columns = records.column_names
    return [name.removeprefix(STREAM_PREFIX) for name in columns if name.startswith(STREAM_PREFIX)]


def unnest(lists: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """A list column's values end to end, and the length of each list (0 for a null)."""
    if isinstance(lists, pa.ChunkedArray):
        lists = lists.combine_chunks()
    return lists.flatten(), pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def stream_rows(records: pa.Table, stream: str) -> tuple[np.ndarray, np.ndarray]:
    """All feature rows as read-only `[rows, width]`, and how many of them belong to each step."""
    width = _width(records, stream)
    blobs, _ = unnest(records[STREAM_PREFIX + stream])
    sizes = pc.binary_length(blobs).to_numpy()
    if not sizes.any():
        return np.zeros((0, width), np.float32), np.zeros(len(blobs), np.int64)
    _, offsets, data = blobs.buffers()
    first = int(np.frombuffer(offsets, np.int64)[blobs.offset])
    rows = np.frombuffer(data, "<f4", count=int(sizes.sum()) // 4, offset=first)
    return rows.reshape(-1, width), sizes // (4 * width)


def step_means(records: pa.Table, stream: str) -> tuple[np.ndarray, np.ndarray]:
    """Each step's mean row as `[steps, width]`, and which steps have one. The caller must mask the others."""
    rows, counts = stream_rows(records, stream)
    present = counts > 0
    means = np.zeros((len(counts), rows.shape[1]), np.float32)
    if len(rows) == present.sum():
        means[present] = rows
    else:
        means[present] = np.add.reduceat(rows, (counts.cumsum() - counts)[present]) / counts[present, None]
    return means, present


def with_stream(records: pa.Table, stream: str, rows: np.ndarray, counts: np.ndarray) -> pa.Table:
    """The records with this stream added or replaced, from arrays such as `stream_rows` gives."""
    _, steps = unnest(records["sentence"])
    offsets = np.append(0, counts.cumsum()).astype(np.int64) * 4 * rows.shape[1]
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(rows.astype("<f4", copy=False).tobytes())]
    blobs = pa.Array.from_buffers(pa.large_binary(), len(counts), buffers)
    column = pa.ListArray.from_arrays(np.append(0, steps.cumsum()).astype(np.int32), blobs)
    field = pa.field(STREAM_PREFIX + stream, column.type, metadata={"width": str(rows.shape[1])})
    others = [name for name in records.column_names if name != field.name]
    return records.select(others).append_column(field, column)


def _width(records: pa.Table, stream: str) -> int:
    return int(records.schema.field(STREAM_PREFIX + stream).metadata[b"width"])


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)
