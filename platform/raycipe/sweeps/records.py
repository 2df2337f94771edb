"""A sweep's folder in the store. The trial records are its whole state: the study is rebuilt from them."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from raycipe.storage.documents import Document
from raycipe.storage.fence import Fenced
from raycipe.storage.location import Location
from raycipe.sweeps.space import Params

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


class Trial(_Record):
    id: int
    params: Params
    run: str
    repeat: int = 0
    """Above 0 for a finalist's run on another seed."""
    status: TrialStatus = "running"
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


def best_first(trials: Sequence[Trial], maximizes: bool) -> list[Trial]:
    """Those with a value: the further a trial got the better, then by the objective."""
    valued = [trial for trial in trials if trial.value is not None]
    return sorted(valued, key=lambda t: (-t.progress, (t.value or 0) * (-1 if maximizes else 1), t.id))


class SweepFolder(Fenced):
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
