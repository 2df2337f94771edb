"""Progress on stderr, and plain-text tables."""

import logging
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

from tqdm import tqdm

log = logging.getLogger(__name__)

_LOG_SECONDS = 30


class Progress:
    """Silent unless the `raycipe` logger shows INFO, as it does on the command line."""

    def __init__(self, label: str, total: int | None, unit: str, done: int = 0) -> None:
        self.label, self.total, self.unit, self.initial = label, total, unit, done
        self.done = done
        self.started = self.logged = time.monotonic()
        self.bar = None
        if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
            self.bar = tqdm(desc=label, total=total, initial=done, unit=unit, dynamic_ncols=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def advance(self, amount: int = 1, note: str = "") -> None:
        self.done += amount
        if self.bar is not None:
            self.bar.set_postfix_str(note, refresh=False)
            self.bar.update(amount)
        elif (now := time.monotonic()) - self.logged >= _LOG_SECONDS:
            self.logged = now
            meter = {"prefix": self.label, "unit": self.unit, "postfix": note, "initial": self.initial}
            log.info(tqdm.format_meter(self.done, self.total, now - self.started, ncols=0, **meter))  # type: ignore[arg-type]

    def say(self, line: str) -> None:
        """Log a line without tearing the bar."""
        with tqdm.external_write_mode(file=sys.stderr):
            log.info(line)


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
