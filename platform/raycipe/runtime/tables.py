"""Plain-text tables."""

from collections.abc import Mapping, Sequence
from typing import Any


def as_table(rows: Sequence[Mapping[str, Any]]) -> str:
    from tabulate import tabulate

    cells = [{key: cell(value) for key, value in row.items()} for row in rows]
    return tabulate(cells, "keys", disable_numparse=True) if cells else ""


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)
