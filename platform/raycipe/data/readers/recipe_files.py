"""The records of a JSON, JSON Lines, CSV or Parquet file of recipes, under our field names."""

import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from raycipe.data.readers.splits import SPLIT_LABELS
from raycipe.data.readers.text import clean_text, plain_lines
from raycipe.errors import UserError
from raycipe.formats.files import (
    JSON_LINES_SUFFIXES,
    Columns,
    match_keys,
    open_text,
    suffix,
    table_rows,
    unknown_columns,
)
from raycipe.formats.json_stream import json_records
from raycipe.formats.limits import MAX_RECORD_BYTES
from raycipe.formats.rows import PARQUET_SUFFIX, is_written_list, parse_list, typed_rows
from raycipe.storage.location import Location

COLUMNS = {
    "id": ("id", "recipe_id", "uid"),
    "title": ("title", "name", "recipe_name", "recipe_title", "dish"),
    "ingredients": (
        "ingredients",
        "ingredient_list",
        "ingredient_lines",
        "recipe_ingredient",
        "recipe_ingredients",
        "recipe_ingredient_parts",
        "ingredient_sections",
    ),
    "names": ("ner", "ingredient_names"),
    "directions": ("directions", "instructions", "steps", "recipe_instructions", "method", "preparation"),
    "split": ("split", "partition", "subset"),
}
_ITEM_KEYS = {
    "group": ("item_list_element", "steps", "ingredients", "items", "components"),
    "text": (
        *("text", "display_text", "raw_text", "@value", "instruction", "direction", "sentence", "ingredient"),
        *("description", "step", "name", "item"),
    ),
}
_STEP_KEYS = _ITEM_KEYS | {"group": ("item_list_element", "steps", "items")}
"""The ingredients that a step lists are not its text."""
_DEEPEST_GROUP = 8
_EMPTY: tuple[Any, ...] = (None, "", [], {})

_BETWEEN_COMMAS = re.compile(r"(?:\([^()]*+\)|(?<=\d),(?=\d)|[^,])++")

LINKED_DATA_KEYS = frozenset({"@context", "@graph", "@type"})
_DEEPEST = 6

Node = dict[str, Any]

log = logging.getLogger(__name__)

_TABLES = (".csv", ".tsv")
RECIPE_SUFFIXES = (".json", *JSON_LINES_SUFFIXES, *_TABLES, PARQUET_SUFFIX)
_MARKS = ("directions", "ingredients")
_LONGEST_PAGE = MAX_RECORD_BYTES // 4
"""Characters, of up to four bytes each."""
_SURVEYED_RECORDS = 1000
"""A field that none of a file's first so many records has is taken to have another name."""


class BadField(Exception):
    """Why a record is unusable."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.detail = detail


def filled_keys(record: Mapping[Any, Any], columns: Columns, renamed: Mapping[str, str]) -> dict[str, Any]:
    """As `match_keys`, but an empty field does not hide one of another spelling."""
    return match_keys({str(key): value for key, value in record.items() if value not in _EMPTY}, columns, renamed)


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def scalar(value: Any, field: str) -> str:
    if _is_missing(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise BadField(f"wrong_type_of_{field}")
    return clean_text(str(value))


def items(value: Any, field: str) -> list[str]:
    """The cleaned texts of a list, of a list written as text, or of text with one item a line."""
    if isinstance(value, str):
        value = value.strip()
        value = _parsed_list(value, field) if is_written_list(value) else plain_lines(value)
    return _texts(value, field, _DEEPEST_GROUP)


def ingredient_lines(value: Any, field: str) -> list[str]:
    """As `items`, but one line of text, in quotes or not, is itself a list: `eggs, butter, salt`."""
    lines = items(value, field)
    if len(lines) != 1 or not isinstance(value, str) or (is_written_list(text := value.strip()) and text[0] != '"'):
        return lines
    separator = next((mark for mark in "|;" if mark in lines[0]), None)
    parts = lines[0].split(separator) if separator else _BETWEEN_COMMAS.findall(lines[0])
    return [part.strip() for part in parts]


def _texts(value: Any, field: str, depth: int) -> list[str]:
    if isinstance(value, str):
        return [clean_text(value)]
    if _is_missing(value):
        return []
    if isinstance(value, list) and depth:
        return [text for item in _in_order(value) for text in _texts(item, field, depth - 1)]
    if not (isinstance(value, dict) and depth):
        raise BadField(f"wrong_type_of_{field}")
    if len(value) == 1 and isinstance(text := value.get("text"), str):  # a million times in Recipe1M+
        return [clean_text(text)]
    parts = {str(key): part for key, part in value.items() if isinstance(part, str | list | dict | None)}
    spellings = _STEP_KEYS if field == "directions" else _ITEM_KEYS
    present = match_keys(parts, spellings)
    if not present and "@type" not in value:
        keys = ", ".join(repr(str(key)[:40]) for key in list(value)[:10])
        raise BadField(f"wrong_type_of_{field}", f", where an item has the keys {keys} and none such as 'text'")
    if present.get("group") == []:
        parts.pop("name", None)  # the heading of an empty section
    found = filled_keys(parts, spellings, {})
    if "text" in found and _are_tips(found.get("group")):
        del found["group"]
    return _texts(found.get("group", found.get("text", "")), field, depth - 1)


def _are_tips(group: Any) -> bool:
    members = group if isinstance(group, list) else [group]
    return all(isinstance(member, dict) and member.get("@type") == "HowToTip" for member in members)


def _in_order(items: list[Any]) -> list[Any]:
    """Tasty and schema.org number their items. Numbers that start again belong to sections, and say nothing."""
    if not (items and isinstance(items[0], dict) and "position" in items[0]):
        return items
    places = [str(item.get("position")) if isinstance(item, dict) else "" for item in items]
    if len(set(places)) < len(items) or not all(place.isdecimal() and len(place) < 9 for place in places):
        return items
    return sorted(items, key=lambda item: int(item["position"]))


def _parsed_list(text: str, field: str) -> Any:
    try:
        return parse_list(text)
    except ValueError:
        raise BadField(f"broken_list_of_{field}") from None


def recipe_nodes(value: Any, is_recipe: Callable[[Node], bool]) -> list[Node] | None:
    """None if `value` is no such data. The contents decide, as links and ratings have the type `Recipe` too."""
    nodes = list(_nodes(value, is_recipe, _DEEPEST))
    if all(LINKED_DATA_KEYS.isdisjoint(node) for node in nodes):
        return None
    recipes = list(filter(is_recipe, nodes))
    # A plain record may only quote such data, say for its author.
    return None if not recipes and isinstance(value, dict) and LINKED_DATA_KEYS.isdisjoint(value) else recipes


def _nodes(value: Any, is_leaf: Callable[[Node], bool], depth: int) -> Iterator[Node]:
    if isinstance(value, dict):
        yield value
        value = [] if is_leaf(value) else list(value.values())
    if isinstance(value, list) and depth:
        for item in value:
            yield from _nodes(item, is_leaf, depth - 1)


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
        log.warning("%s has no column of ingredients. Name yours with --column ingredients=HEADER", location)
