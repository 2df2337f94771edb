"""A look at the start of a file, to tell its format at a cost that does not grow with its size."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass, field

import ijson

from raycipe.data.limits import MAX_DIGITS
from raycipe.data.readers.files import open_text
from raycipe.errors import UserError
from raycipe.runtime.location import Location

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")

_CHARACTERS = 1 << 16
_LINES = 30


@dataclass
class Outline:
    """The start of a file's first JSON object. All is empty for anything else."""

    keys: list[str] = field(default_factory=list)
    value_kinds: set[str] = field(default_factory=set)
    """Of `string`, `number`, `start_map`, `start_array`, `boolean` and `null`."""
    inner_keys: set[str] = field(default_factory=set)
    """The keys of those values that are objects."""


def outline(location: Location) -> Outline:
    found, depth = Outline(), 0
    text = re.sub(r"NaN|-?Infinity", "null", _head(location))  # Python writes these, and ijson stops at them.
    text = re.sub(rf"(?<![0-9])[0-9]{{{MAX_DIGITS},}}", "0", text)
    with suppress(ijson.JSONError, UnicodeError, ArithmeticError):  # The text is cut off on purpose.
        for event, value in ijson.basic_parse(io.BytesIO(text.encode()), buf_size=1024):
            if depth == 0 and event != "start_map":
                break
            if event == "map_key" and depth == 1:
                found.keys.append(value)
            elif event == "map_key" and depth == 2:
                found.inner_keys.add(value)
            elif depth == 1 and event != "end_map":
                found.value_kinds.add(event)
            depth += event.startswith("start_") - event.startswith("end_")
    return found


def first_keys(location: Location) -> list[str]:
    """The keys at any depth near the start of a JSON or JSON Lines file."""
    return list(dict.fromkeys(re.findall(r'[{,]\s*"([^"\\]{1,80})"\s*:', _head(location))))


def first_rows(location: Location) -> list[list[str]]:
    """The first lines that are not blank, cut at every separator, without regard to quotes."""
    lines = _head(location).splitlines()[:_LINES]
    rows = [[cell.strip(' "') for cell in re.split(r"[,;|\t]", line)] for line in lines]
    return [cells for cells in rows if any(cells)]


def _head(location: Location) -> str:
    """Nothing for an unreadable file: whoever goes on to read it says what is wrong."""
    with suppress(UserError), open_text(location) as file:
        return file.read(_CHARACTERS)
    return ""
