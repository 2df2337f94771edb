"""What a command hands back."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Output:
    data: dict[str, Any]
    """Printed with `--json`."""
    text: str
    """Printed otherwise."""
