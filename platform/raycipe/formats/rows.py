"""Rows with named columns, alike from CSV, TSV, JSON Lines and Parquet, and lists that were written into one cell."""

import ast
import csv
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from math import isnan
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from raycipe.errors import UserError
from raycipe.formats.files import (
    JSON_LINES_SUFFIXES,
    TABLE_SUFFIXES,
    Columns,
    check_nesting,
    first_rows,
    json_lines,
    known_headers,
    match_keys,
    open_text,
    suffix,
    table_rows,
    unknown_columns,
)
from raycipe.formats.json_stream import outline
from raycipe.storage.location import Location

PARQUET_SUFFIX = ".parquet"
_BATCH_ROWS = 512

ROW_SUFFIXES = (*TABLE_SUFFIXES, *JSON_LINES_SUFFIXES, PARQUET_SUFFIX)

_DOUBLE_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_ITEM = re.compile(rf"""'(?:[^'\\]|\\.)*+'|{_DOUBLE_QUOTED}|NA_character_|NA|NULL|None|nan""", re.DOTALL)
_ITEMS = re.compile(rf"(?:\[|c\(|list\()\s*+((?:(?:{_ITEM.pattern})[\s,]*+)*+)[\])]", re.DOTALL)
_START = re.compile(r"""\[\s*+(?:["'{\[]|\]$|(?:null|None|nan)\b)|(?:c|list)\(\s*+(?:["')]|NA)""")
# R writes a list of one as a bare string.
_SHORT_IN_R = re.compile(rf"{_DOUBLE_QUOTED}|NA|NA_character_|NULL|character\(0\)", re.DOTALL)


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


def possible_headers(location: Location) -> list[list[str]]:
    """The keys of a JSON Lines file's first record, a Parquet file's columns, or each of a table's first rows."""
    if suffix(location) == PARQUET_SUFFIX:
        with suppress(UserError):  # whoever goes on to read it says what is wrong
            return [parquet_headers(location)]
    if suffix(location) in JSON_LINES_SUFFIXES:
        return [outline(location).keys]
    return first_rows(location) if suffix(location) in TABLE_SUFFIXES else []


def typed_rows(
    location: Location, columns: Columns, required: Sequence[str], renamed: Mapping[str, str]
) -> Iterator[tuple[str, Any]]:
    """The place and the value of each row of a JSON Lines or Parquet file, under the file's own headers."""
    if suffix(location) != PARQUET_SUFFIX:
        return ((f"line {number}", value) for number, value in json_lines(location))
    headers = parquet_headers(location)
    found = match_keys(dict.fromkeys(headers), columns, renamed)
    if missing := [name for name in columns if (name in required or name in renamed) and name not in found]:
        raise unknown_columns(str(location), headers, missing, columns, renamed)
    rows = parquet_rows(location, known_headers(headers, columns, renamed))
    return ((f"row {number}", row) for number, row in rows)


def records(
    location: Location, columns: Columns, required: Sequence[str], renamed: Mapping[str, str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The place and the cells of each row."""
    if suffix(location) not in (*JSON_LINES_SUFFIXES, PARQUET_SUFFIX):
        for line, row in table_rows(location, columns, required, renamed):
            yield f"{location} line {line}", row
        return
    for place, record in typed_rows(location, columns, required, renamed):
        where = f"{location} {place}"
        if not isinstance(record, dict):
            raise UserError(f"{where} must be a JSON object with {', '.join(required)}")
        cells = match_keys(record, columns, renamed)
        if missing := [name for name in required if name not in cells]:
            raise unknown_columns(where, record, missing, columns, renamed)
        # Rows dumped from a data frame have NaN for an empty cell.
        yield (
            where,
            {name: None if isinstance(cell, float) and isnan(cell) else cell for name, cell in cells.items()},
        )


def bare_rows(location: Location) -> list[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that is not blank."""
    with open_text(location) as file:
        lines = file.readlines()
    # On a tie the comma loses: it also occurs in numbers and in names.
    separator = max("\t;|,", key=lambda separator: sum(separator in line for line in lines))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise UserError(f"{location} line {reader.line_num} is not valid CSV: {error}") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def is_written_list(text: str) -> bool:
    return bool(_START.match(text) or _SHORT_IN_R.fullmatch(text))


def parse_list(text: str) -> Any:
    """A missing item is None. Raises `ValueError` if the list is broken."""
    if _SHORT_IN_R.fullmatch(text):
        text = f"[{text}]" if text.startswith('"') else "[]"
    try:
        check_nesting(text, "it")
    except UserError as error:
        raise ValueError(error) from None
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    # NumPy prints no commas, and Python would run such strings together.
    if found := _ITEMS.fullmatch(text):
        items = (item.replace("\n", r"\n") if item[0] in "'\"" else "None" for item in _ITEM.findall(found[1]))
        text = "[" + ",".join(item.replace("\r", "") for item in items) + "]"
    try:
        with warnings.catch_warnings(action="ignore"):  # a stray backslash is not worth one
            return ast.literal_eval(text)
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(error) from None
