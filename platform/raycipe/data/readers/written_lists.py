"""Lists that were written into one cell, by JSON, Python, NumPy or R."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from raycipe.data.readers.nesting import check_nesting
from raycipe.errors import UserError

_DOUBLE_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_ITEM = re.compile(rf"""'(?:[^'\\]|\\.)*+'|{_DOUBLE_QUOTED}|NA_character_|NA|NULL|None|nan""", re.DOTALL)
_ITEMS = re.compile(rf"(?:\[|c\(|list\()\s*+((?:(?:{_ITEM.pattern})[\s,]*+)*+)[\])]", re.DOTALL)
_START = re.compile(r"""\[\s*+(?:["'{\[]|\]$|(?:null|None|nan)\b)|(?:c|list)\(\s*+(?:["')]|NA)""")
# R writes a list of one as a bare string.
_SHORT_IN_R = re.compile(rf"{_DOUBLE_QUOTED}|NA|NA_character_|NULL|character\(0\)", re.DOTALL)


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
