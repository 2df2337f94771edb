"""Rows with named columns, alike from CSV, TSV, JSON Lines and Parquet."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import isnan
from typing import Any

from raycipe.data.readers.files import (
    Columns,
    json_lines,
    known_headers,
    match_keys,
    suffix,
    table_rows,
    unknown_columns,
)
from raycipe.data.readers.parquet import PARQUET_SUFFIX, parquet_headers, parquet_rows
from raycipe.data.readers.peek import JSON_LINES_SUFFIXES, TABLE_SUFFIXES, first_rows, outline
from raycipe.errors import UserError
from raycipe.runtime.location import Location

ROW_SUFFIXES = (*TABLE_SUFFIXES, *JSON_LINES_SUFFIXES, PARQUET_SUFFIX)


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
