"""A sweep's folder in the store. The trial records are its whole state: the study is rebuilt from them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, Self

from raycipe.errors import Damaged, UserError
from raycipe.registry.version import higher_is_better
from raycipe.runs.heartbeat import has_live_job, last_heartbeat
from raycipe.runs.run import Run
from raycipe.storage.documents import Document, passing_over_damage, read_undamaged
from raycipe.storage.fence import Fenced
from raycipe.storage.location import Location, NotFound
from raycipe.storage.store import Store

RECORD = "sweep.json"
LOSS_PREFIX = "loss/"
Value = None | bool | int | float | str
Params = dict[str, Value]
TrialStatus = Literal["running", "complete", "pruned", "diverged", "failed"]
FULL = 1000
"""Progress is counted in thousandths of a trial's own steps, so that trials of different lengths compare."""


class _Record(Document):
    IF_CHANGED = "warn"
    REMEDY = "Restore it from a copy, or give the sweep another --name"


class SweepRecord(_Record):
    created: str
    settings: dict[str, Any]
    dataset: str
    data_fingerprint: str

    @property
    def maximizes(self) -> bool:
        return is_maximized(self.settings["metric"])


class Trial(_Record):
    id: int
    params: Params
    run: str
    repeat: int = 0
    """Above 0 for a finalist's run on another seed."""
    status: TrialStatus | Literal["paused", "died"] = "running"
    """The last two are never stored: see `SweepFolder.trials_now`."""
    reports: dict[int, float] = {}
    """The objective by progress."""
    steps: int = 0
    message: str = ""
    sweep_seconds: float = 0
    """How long the sweep had run, over all its attempts, when this was written."""

    @property
    def progress(self) -> int:
        return max(self.reports, default=0)

    @property
    def value(self) -> float | None:
        return self.reports[self.progress] if self.reports and self.status not in ("diverged", "failed") else None


def is_maximized(metric: str) -> bool:
    return not metric.startswith(LOSS_PREFIX) and higher_is_better(metric)


def best_first(trials: Sequence[Trial], maximizes: bool) -> list[Trial]:
    """Those with a value: the further a trial got the better, then by the objective."""
    valued = [trial for trial in trials if trial.value is not None]
    return sorted(valued, key=lambda t: (-t.progress, (t.value or 0) * (-1 if maximizes else 1), t.id))


class SweepFolder(Fenced):
    @classmethod
    def named(cls, name: str, store: Store) -> Self:
        return cls(store.folder("sweep", name))

    def exists(self) -> bool:
        return (self.root / RECORD).is_file()

    def record(self) -> SweepRecord:
        if not self.exists():
            raise UserError(f"there is no sweep {self.name!r} in {self.root.parent.parent}; see `raycipe sweeps list`")
        return SweepRecord.read(self.root / RECORD)

    def state(self) -> str:
        """`running`, `finished`, `paused` if it ended with work left, `failed` if no trial finished, or `died`."""
        created, beat = self.record().created, last_heartbeat(self)
        statuses = {trial.status for trial in [*self.trials(), *self.trials(repeats=True)]}
        is_done = "running" not in statuses and (self.root / "best.yaml").is_file()
        if (beat or not is_done) and has_live_job(self, created):
            return "running"
        if is_done or not (beat and beat.has_ended):
            return "finished" if is_done else "died"
        return "failed" if statuses and not statuses & {"running", "complete"} else "paused"

    def is_running(self) -> bool:
        """Unlike `state`, this also works for a sweep that is damaged or gone."""
        try:
            return self.exists() and self.state() == "running"
        except Damaged:
            return has_live_job(self)

    def trials_now(self, store: Store) -> list[Trial]:
        """The trials and the finalists' repeats, for display.

        A stored record still says `running` after its job has stopped or died, so that status is corrected here.
        """
        is_running = self.state() == "running"

        def current(trial: Trial) -> Trial:
            run, status = Run.named(trial.run, store), "running"
            if not is_running:
                status = "paused"
                with passing_over_damage():
                    status = "died" if run.exists() and run.state() == "died" else status
            steps = live.step if (live := run.status()) else trial.steps
            return trial.model_copy(update={"status": status, "steps": steps})

        stored = [*self.trials(), *self.trials(repeats=True)]
        return [current(trial) if trial.status == "running" else trial for trial in stored]

    def runs(self, store: Store) -> list[Run]:
        """Found without the trials' records, which may be damaged."""
        named = Run.matching(rf"{re.escape(self.name)}-trial-\d+(-seed-\d+)?", store)
        sweeps = read_undamaged(lambda run: (run, run.record().sweep), named)
        return [run for run, sweep in sweeps if sweep == self.name]

    def trials(self, *, repeats: bool = False) -> list[Trial]:
        folder = self.root / ("repeats" if repeats else "trials")
        return [Trial.read(folder / name) for name in folder.children() if re.fullmatch(r"\d+(-\d+)?\.json", name)]

    def trial(self, id_: int, repeat: int) -> Trial:
        return Trial.read(self._file(id_, repeat))

    def save(self, trial: Trial) -> None:
        self.check_fence()
        trial.write(self._file(trial.id, trial.repeat))

    def _file(self, id_: int, repeat: int) -> Location:
        return self.root / (f"repeats/{id_:06}-{repeat:03}.json" if repeat else f"trials/{id_:06}.json")


def trial_of(run: Run, store: Store) -> Trial | None:
    record, repeat = run.record(), re.search(r"-trial-\d+-seed-(\d+)$", run.name)
    if record.sweep is None or record.trial is None:
        return None
    with suppress(NotFound), passing_over_damage():
        trial = SweepFolder.named(record.sweep, store).trial(record.trial, int(repeat[1]) if repeat else 0)
        return trial if trial.run == run.name else None
    return None


def run_state(run: Run, store: Store) -> str:
    """A run's state as users see it.

    A trial's own status says `paused` both while it waits at a rung and once it is pruned. Its sweep knows which.
    """
    state, status = run.state(), run.status()
    if state != "paused" or status is None or not (trial := trial_of(run, store)):
        return state
    if trial.status == "running" and has_live_job(SweepFolder.named(str(run.record().sweep), store)):
        return "running"
    if trial.status == "running" or status.step > trial.steps:  # it has been resumed by hand since
        return state
    return "finished" if trial.status == "complete" else trial.status
