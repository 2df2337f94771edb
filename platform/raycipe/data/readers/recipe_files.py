"""The records of a JSON, JSON Lines or CSV file of recipes, under our field names."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from raycipe.data.readers.cleaning import clean_text
from raycipe.data.readers.files import json_lines, match_keys, suffix, table_rows, unknown_columns
from raycipe.data.readers.json_stream import json_records
from raycipe.data.readers.recipe_fields import COLUMNS
from raycipe.data.readers.recipe_splits import SPLIT_LABELS
from raycipe.errors import UserError
from raycipe.runtime.location import Location

logger = logging.getLogger(__name__)

_TABLES = (".csv", ".tsv")
_LINES = (".jsonl", ".ndjson")
RECIPE_SUFFIXES = (".json", *_LINES, *_TABLES)
_SURVEYED_RECORDS = 1000
"""A field that none of a file's first so many records has is taken to have another name."""


@dataclass
class Record:
    fields: dict[str, Any] | None
    """None where the file holds something other than an object."""
    where: str
    default_id: str


def recipe_records(location: Location, renamed: Mapping[str, str]) -> Iterator[Record]:
    names = {} if suffix(location) in _TABLES else renamed  # a table's rows come renamed
    keys: dict[str, None] = {}
    number = 0
    for number, (place, value, implied) in enumerate(_values(location, renamed), 1):
        is_object = isinstance(value, dict)
        if number <= _SURVEYED_RECORDS and is_object:
            keys |= dict.fromkeys(value)
        if number == _SURVEYED_RECORDS:
            _check_fields(location, keys, names)
        fields = implied | match_keys(value, COLUMNS, names) if is_object else None
        yield Record(fields, f"{location} {place}", clean_text(f"{location.name}:{number}"))
    if not number:
        raise UserError(f"{location} holds no recipes. Copy it again or remove it")
    if number < _SURVEYED_RECORDS:
        _check_fields(location, keys, names)


def _values(location: Location, renamed: Mapping[str, str]) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each value's place in the file, the value, and the fields that its place implies."""
    if suffix(location) in _TABLES:
        for line, row in table_rows(location, COLUMNS, ["directions"], renamed):
            yield f"line {line}", row, {}
    elif suffix(location) in _LINES:
        for line, value in json_lines(location):
            yield f"line {line}", value, {}
    else:
        records = json_records(location, partial(_marks_recipe, renamed=renamed))
        for number, (keys, value) in enumerate(records, 1):
            split = next((key for key in keys[:-1] if key and key.lower() in SPLIT_LABELS), None)
            yield f"record {number}", value, {"split": split, "id": keys[-1] if keys else None}


def _marks_recipe(key: str, renamed: Mapping[str, str]) -> bool:
    return not match_keys({key: None}, COLUMNS, renamed).keys().isdisjoint(("directions", "ingredients"))


def _check_fields(location: Location, keys: dict[str, None], renamed: Mapping[str, str]) -> None:
    found = match_keys(keys, COLUMNS, renamed)
    if missing := [name for name in COLUMNS if (name == "directions" or name in renamed) and name not in found]:
        raise unknown_columns(str(location), keys, missing, COLUMNS, renamed)
    if "ingredients" not in found and "names" not in found:
        logger.warning("%s has no column of ingredients. Name yours with --column ingredients=HEADER", location)
