"""The records of a JSON, JSON Lines, CSV or Parquet file of recipes, under our field names."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from raycipe.data.limits import MAX_RECORD_BYTES
from raycipe.data.readers.cleaning import clean_text
from raycipe.data.readers.files import match_keys, open_text, suffix, table_rows, unknown_columns
from raycipe.data.readers.json_stream import json_records
from raycipe.data.readers.linked_data import LINKED_DATA_KEYS, recipe_nodes
from raycipe.data.readers.parquet import PARQUET_SUFFIX
from raycipe.data.readers.recipe_fields import COLUMNS, filled_keys
from raycipe.data.readers.recipe_splits import SPLIT_LABELS
from raycipe.data.readers.row_files import typed_rows
from raycipe.errors import UserError
from raycipe.runtime.location import Location

logger = logging.getLogger(__name__)

_TABLES = (".csv", ".tsv")
_LINES = (".jsonl", ".ndjson")
RECIPE_SUFFIXES = (".json", *_LINES, *_TABLES, PARQUET_SUFFIX)
_MARKS = ("directions", "ingredients")
_LONGEST_PAGE = MAX_RECORD_BYTES // 4
"""Characters, of up to four bytes each."""
_SURVEYED_RECORDS = 1000
"""A field that none of a file's first so many records has is taken to have another name."""


@dataclass
class Record:
    fields: dict[str, Any] | None
    where: str
    default_id: str
    fault: str = "not_an_object"
    """Why there are no fields, if so."""


def recipe_records(location: Location, renamed: Mapping[str, str]) -> Iterator[Record]:
    names = {} if suffix(location) in _TABLES else renamed  # a table's rows come renamed
    keys: dict[str, None] = {}
    number, is_page = 0, False

    def is_recipe(node: dict[str, Any]) -> bool:
        return not filled_keys(node, COLUMNS, names).keys().isdisjoint(_MARKS)

    for place, value, implied in _values(location, renamed):
        nodes = [] if is_page and not value else recipe_nodes(value, is_recipe)
        is_page |= nodes is not None
        for recipe in [value] if nodes is None else nodes:
            number, is_object = number + 1, isinstance(recipe, dict)
            if number <= _SURVEYED_RECORDS and is_object:
                keys |= dict.fromkeys(recipe)
            if number == _SURVEYED_RECORDS:
                _check_fields(location, keys, names)
            fields = implied | filled_keys(recipe, COLUMNS, names) if is_object else None
            yield Record(fields, f"{location} {place}", clean_text(f"{location.name}:{number}"))
    if is_page and not number:
        yield Record(None, str(location), "", "no_recipe_on_page")
    elif not number:
        raise UserError(f"{location} holds no recipes. Copy it again or remove it")
    elif number < _SURVEYED_RECORDS and not is_page:
        _check_fields(location, keys, names)


def _values(location: Location, renamed: Mapping[str, str]) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each value's place in the file, the value, and the fields that its place implies."""
    if suffix(location) in _TABLES:
        for line, row in table_rows(location, COLUMNS, ["directions"], renamed):
            yield f"line {line}", row, {}
    elif suffix(location) != ".json":
        for place, value in typed_rows(location, COLUMNS, ["directions"], renamed):
            yield place, value, {}
    else:
        # A page is one record, with its recipe at any depth. A larger file must be streamed recipe by recipe.
        with open_text(location) as text:
            page_keys = LINKED_DATA_KEYS if len(text.read(_LONGEST_PAGE)) < _LONGEST_PAGE else ()
        records = json_records(location, lambda key: key in page_keys or marks_recipe(key, renamed))
        for number, (keys, value) in enumerate(records, 1):
            split = next((key for key in keys[:-1] if key and key.lower() in SPLIT_LABELS), None)
            yield f"record {number}", value, {"split": split, "id": keys[-1] if keys else None}


def marks_recipe(key: str, renamed: Mapping[str, str]) -> bool:
    return not match_keys({key: None}, COLUMNS, renamed).keys().isdisjoint(_MARKS)


def _check_fields(location: Location, keys: dict[str, None], renamed: Mapping[str, str]) -> None:
    found = match_keys(keys, COLUMNS, renamed)
    if missing := [name for name in COLUMNS if (name == "directions" or name in renamed) and name not in found]:
        raise unknown_columns(str(location), keys, missing, COLUMNS, renamed)
    if "ingredients" not in found and "names" not in found:
        logger.warning("%s has no column of ingredients. Name yours with --column ingredients=HEADER", location)
