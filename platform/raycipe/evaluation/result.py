"""What scoring gives back. All scores are times 100."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel

from raycipe.storage.documents import Document

Metrics = dict[str, float]
Interval = tuple[float, float]
RESULT = "result.json"
RESAMPLES = "resamples.json"
SYNTHETIC_NOTE = "The data or a model is synthetic: these scores say nothing about real cooking."
_IDS_KEPT = 1000
_IDS_SHOWN = 5


class Ids(BaseModel):
    """How many there are, and the first thousand."""

    count: int = 0
    ids: list[str] = []

    @classmethod
    def of(cls, ids: Iterable[str]) -> Self:
        found = cls()
        for id in ids:
            found.add(id)
        return found

    def add(self, id: str) -> None:
        self.count += 1
        if len(self.ids) < _IDS_KEPT:
            self.ids.append(id)

    def __str__(self) -> str:
        return ", ".join(self.ids[:_IDS_SHOWN]) + (", ..." if self.count > _IDS_SHOWN else "")


class Difference(BaseModel):
    value: float
    """This system's score minus the other's."""
    interval: Interval | None = None
    p_value: float | None = None


class Comparison(BaseModel):
    against: str
    metrics: Metrics
    differences: dict[str, Difference]


class Result(Document):
    protocol: str
    split: str
    examples: int
    """Videos under the paragraph protocol, steps under the step protocol."""
    videos: int
    metrics: Metrics
    intervals: dict[str, Interval]
    """95%, from a bootstrap over videos."""
    floors: dict[str, Metrics]
    oracle_curve: dict[int, Metrics]
    """The best of the first k candidates, by k."""
    comparison: Comparison | None
    missing: Ids
    extra: Ids
    settings: dict[str, Any]
    notes: list[str]
    """How to read the result."""
    warnings: list[str]
    """What may be wrong with it. They are logged too."""


class Resamples(Document):
    """An evaluation's scores in each resample of its bootstrap, kept so that groups of models can be compared."""

    IF_CHANGED = "refuse"
    REMEDY = "Delete the result.json beside it, and evaluate again"

    metrics: dict[str, list[float]]

    @classmethod
    def of(cls, metrics: Mapping[str, Iterable[float]]) -> Self:
        return cls(metrics={name: [round(float(v), 4) for v in values] for name, values in metrics.items()})


class Evaluation(Result):
    IF_CHANGED = "warn"
    REMEDY = "Delete that file and evaluate again"

    name: str
    model: str
    model_sha256: str | None = None
    """The checksum of all the model's files. Early evaluations have none."""
    dataset: str
    predictions: str
    """Where they are kept, for `score`."""
    synthetic: bool
    created: str
