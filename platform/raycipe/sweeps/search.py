"""Which trial comes next, and what became of each. Every change is in the store before anything acts on it."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from raycipe.errors import UserError
from raycipe.runs.run import Run
from raycipe.storage.store import Store
from raycipe.sweeps.config import SweepConfig
from raycipe.sweeps.records import SweepFolder, Trial
from raycipe.sweeps.study import next_params
from raycipe.sweeps.trial import Report
from raycipe.utils.terminal import cell

log = logging.getLogger(__name__)

_LIVE_ROWS = 20


def run_name(sweep: str, trial: int, repeat: int = 0) -> str:
    return f"{sweep}-trial-{trial}" + (f"-seed-{repeat}" if repeat else "")


class TrialQueue:
    def __init__(
        self,
        config: SweepConfig,
        folder: SweepFolder,
        trials: Sequence[Trial],
        *,
        retry_failed: bool,
        grows: bool,
    ) -> None:
        self.config, self.folder, self.trials, self.grows = config, folder, list(trials), grows
        self.started = time.time() - max((trial.sweep_seconds for trial in trials), default=0)
        redo = ("running", "failed") if retry_failed else ("running",)
        self.unfinished = [trial for trial in self.trials if trial.status in redo]

    def has_work(self) -> bool:
        return bool(self.unfinished) or (self._has_budget() and next_params(self.config, self.trials) is not None)

    def _has_budget(self) -> bool:
        most, hours = self.config.trial_budget, self.config.hours
        in_time = hours is None or time.time() - self.started < 3600 * hours
        return self.grows and in_time and (most is None or len(self.trials) < most) and not self._is_hopeless()

    def _is_hopeless(self) -> bool:
        """Without this, a budget in hours would be spent on repeating one error."""
        return (
            len(self.trials) >= 3
            and all(trial.status == "failed" for trial in self.trials[:3])
            and not any(trial.reports for trial in self.trials)
        )

    def take(self) -> Trial | None:
        """An unfinished trial, else a new one while the budget lasts."""
        if self.unfinished:
            trial = self.unfinished.pop(0)
            trial.status, trial.message = "running", ""
        elif self._has_budget() and (params := next_params(self.config, self.trials)) is not None:
            trial = Trial(id=len(self.trials), params=params, run=run_name(self.folder.name, len(self.trials)))
            self.trials.append(trial)
        else:
            return None
        self._save(trial)
        return trial

    def record(self, trial: Trial, report: Report, *, is_last: bool) -> None:
        """A last report from a trial that could go on means that ASHA stopped it."""
        trial.status = "pruned" if is_last and report.status == "running" else report.status
        trial.message, trial.steps = report.message, report.steps or trial.steps
        if report.value is not None:
            trial.reports[report.progress] = report.value
        self._save(trial)
        outcome = f"{self.config.metric} {trial.value:.4f}" if trial.value is not None else trial.message
        log.info("%s: %s at step %d, %s", trial.run, trial.status, trial.steps, outcome)

    def _save(self, trial: Trial) -> None:
        trial.sweep_seconds = time.time() - self.started
        self.folder.save(trial)


def trial_rows(trials: Sequence[Trial], keys: Sequence[str], metric: str) -> list[dict[str, Any]]:
    return [
        {"trial": trial.id, "status": trial.status, "steps": trial.steps, metric: trial.value}
        | {key.removeprefix("model."): trial.params.get(key) for key in keys}
        for trial in trials
    ]


@contextmanager
def live_table(queue: TrialQueue, store: Store) -> Iterator[None]:
    """In a terminal, a table that redraws itself takes the place of the log lines."""
    if not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        yield
        return

    def render() -> Table:
        trials = queue.trials[-_LIVE_ROWS:]
        rows = trial_rows(trials, list(queue.config.space), queue.config.metric)
        table = Table(*(rows[0] if rows else ["starting"]), box=None)
        for trial, row in zip(trials, rows, strict=True):
            with suppress(UserError):
                if trial.status == "running" and (status := Run.named(trial.run, store).status()):
                    row["steps"] = status.step
            table.add_row(*(Text(cell(value)) for value in row.values()))
        return table

    log.disabled = True
    try:
        with Live(get_renderable=render, console=Console(stderr=True), refresh_per_second=1, transient=True):
            yield
    finally:
        log.disabled = False
