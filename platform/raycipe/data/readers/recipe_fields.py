"""The fields of a written recipe, in the shapes that files give them."""

import math
import re
from decimal import Decimal
from typing import Any

from raycipe.data.readers.cleaning import clean_text, plain_lines
from raycipe.data.readers.files import match_keys
from raycipe.data.readers.written_lists import is_written_list, parse_list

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
    ),
    "names": ("ner", "ingredient_names"),
    "directions": ("directions", "instructions", "steps", "recipe_instructions", "method", "preparation"),
    "split": ("split", "partition", "subset"),
}
_ITEM_KEYS = {
    "group": ("item_list_element", "steps", "ingredients", "items"),
    "text": ("text", "instruction", "direction", "sentence", "ingredient", "description", "step", "name"),
}
_DEEPEST_GROUP = 3

_BETWEEN_COMMAS = re.compile(r"(?:\([^()]*+\)|(?<=\d),(?=\d)|[^,])++")


class BadField(Exception):
    """Its argument is the reason why the record is unusable."""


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
    """As `items`, but one line of text is itself a list: `eggs, butter, salt`."""
    lines = items(value, field)
    if len(lines) != 1 or not isinstance(value, str) or is_written_list(value.strip()):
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
        return [text for item in value for text in _texts(item, field, depth - 1)]
    if isinstance(value, dict):
        if len(value) == 1 and isinstance(text := value.get("text"), str):  # a million times in Recipe1M+
            return [clean_text(text)]
        found = match_keys({str(k): v for k, v in value.items() if isinstance(v, str | list)}, _ITEM_KEYS)
        if found and depth:
            return _texts(found.get("group", found.get("text")), field, depth)
    raise BadField(f"wrong_type_of_{field}")


def _parsed_list(text: str, field: str) -> Any:
    try:
        return parse_list(text)
    except ValueError:
        raise BadField(f"broken_list_of_{field}") from None
