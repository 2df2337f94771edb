"""The rows of a Parquet file, a few at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from raycipe.errors import UserError
from raycipe.runtime.location import Location

PARQUET_SUFFIX = ".parquet"
_BATCH_ROWS = 512


@contextmanager
def _opened(location: Location) -> Iterator[pq.ParquetFile]:
    with location.local_file() as path, path.open("rb") as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise UserError(f"{location} is truncated, damaged or not Parquet ({error}). Copy it again") from None


def parquet_headers(location: Location) -> list[str]:
    with _opened(location) as file:
        return file.schema_arrow.names


def parquet_rows(location: Location, headers: Sequence[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The number of each row, and its cells under these headers. Other columns may hold whole pictures."""
    with _opened(location) as file:
        batches = file.iter_batches(_BATCH_ROWS, columns=headers, use_threads=False)
        yield from enumerate((row for batch in batches for row in _as_text(batch).to_pylist()), 1)


def _as_text(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Some writers store text as plain bytes."""
    columns = [column.cast(pa.string()) if pa.types.is_binary(column.type) else column for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)
