"""The table of trials."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from raycipe.errors import UserError
from raycipe.runtime.store import Store
from raycipe.runtime.tables import cell
from raycipe.sweeps import ledger as ledger_module
from raycipe.sweeps.ledger import Ledger
from raycipe.sweeps.records import Trial
from raycipe.training.run import Run

_LIVE_ROWS = 20


def trial_rows(trials: Sequence[Trial], keys: Sequence[str], metric: str) -> list[dict[str, Any]]:
    return [
        {"trial": trial.id, "status": trial.status, "steps": trial.steps, metric: trial.value}
        | {key.removeprefix("model."): trial.params.get(key) for key in keys}
        for trial in trials
    ]


@contextmanager
def live_table(ledger: Ledger, store: Store) -> Iterator[None]:
    """In a terminal, a table that redraws itself takes the place of the ledger's log lines."""
    lines = ledger_module.log
    if not (sys.stderr.isatty() and lines.isEnabledFor(logging.INFO)):
        yield
        return

    def render() -> Table:
        trials = ledger.trials[-_LIVE_ROWS:]
        rows = trial_rows(trials, list(ledger.config.space), ledger.config.metric)
        table = Table(*(rows[0] if rows else ["starting"]), box=None)
        for trial, row in zip(trials, rows, strict=True):
            with suppress(UserError):
                if trial.status == "running" and (status := Run.named(trial.run, store).status()):
                    row["steps"] = status.step
            table.add_row(*(Text(cell(value)) for value in row.values()))
        return table

    lines.disabled = True
    try:
        with Live(get_renderable=render, console=Console(stderr=True), refresh_per_second=1, transient=True):
            yield
    finally:
        lines.disabled = False
