"""What a command hands back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Output:
    data: dict[str, Any]
    """Printed with `--json`."""
    text: str
    """Printed otherwise."""


def as_table(rows: Sequence[Mapping[str, Any]]) -> str:
    from tabulate import tabulate

    cells = [{key: _cell(value) for key, value in row.items()} for row in rows]
    return tabulate(cells, "keys", disable_numparse=True) if cells else ""


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)


def as_yaml(data: Mapping[str, Any]) -> str:
    import yaml

    return yaml.safe_dump(dict(data), sort_keys=False, allow_unicode=True).rstrip()
