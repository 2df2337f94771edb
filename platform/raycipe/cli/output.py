"""What a command hands back."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any


@dataclass(frozen=True)
class Output:
    data: dict[str, Any]
    """Printed with `--json`."""
    text: str
    """Printed otherwise."""
    code: int = 0


def as_yaml(data: Mapping[str, Any]) -> str:
    import yaml

    return yaml.safe_dump(dict(data), sort_keys=False, allow_unicode=True).rstrip()


def as_clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
