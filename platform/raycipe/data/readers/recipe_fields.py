"""The fields of a written recipe, in the shapes that files give them."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from raycipe.data.readers.cleaning import clean_text, plain_lines
from raycipe.data.readers.files import Columns, match_keys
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
