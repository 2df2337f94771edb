"""Rows with named columns, alike from CSV, TSV and JSON Lines."""

from collections.abc import Iterator, Mapping, Sequence
from math import isnan
from typing import Any

from raycipe.data.readers.files import Columns, json_lines, match_keys, suffix, table_rows, unknown_columns
from raycipe.data.readers.peek import JSON_LINES_SUFFIXES, TABLE_SUFFIXES, first_rows, outline
from raycipe.errors import UserError
from raycipe.runtime.location import Location


def possible_headers(location: Location) -> list[list[str]]:
    """The keys of a JSON Lines file's first record, or each of a table's first rows."""
    if suffix(location) in JSON_LINES_SUFFIXES:
        return [outline(location).keys]
    return first_rows(location) if suffix(location) in TABLE_SUFFIXES else []


def records(
    location: Location, columns: Columns, required: Sequence[str], renamed: Mapping[str, str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The place and the cells of each row."""
    if suffix(location) not in JSON_LINES_SUFFIXES:
        for line, row in table_rows(location, columns, required, renamed):
            yield f"{location} line {line}", row
        return
    for line, record in json_lines(location):
        where = f"{location} line {line}"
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
