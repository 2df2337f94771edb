"""What the registry records."""

from typing import Any

from pydantic import BaseModel

from raycipe.storage.documents import Document, digest
from raycipe_models.corpus import EncoderInfo

COMMON_METRIC = "cider"
"""Every validation that writes sentences has it, and it depends on no vocabulary, word list or number of draws."""


def higher_is_better(metric: str) -> bool:
    return not (metric.endswith("_nll") or metric.removeprefix("oracle_").startswith("repetition"))


class Score(BaseModel):
    metric: str
    value: float
    higher_is_better: bool
    basis: str
    """A fingerprint of the validation records and of whatever else changes the metric's meaning."""
    records: str | None = None
    """A fingerprint of the validation records alone. Early versions have neither this nor the next."""
    vocabulary: str | None = None

    def is_comparable(self, other: "Score") -> bool:
        return (self.metric, self.basis) == (other.metric, other.basis)

    @property
    def merit(self) -> float:
        return self.value if self.higher_is_better else -self.value


class Lineage(BaseModel):
    run: str
    step: int
    config: dict[str, Any]
    dataset: str
    data_fingerprint: str
    encoders: dict[str, EncoderInfo | None]
    parent: str | None
    sweep: str | None
    trial: int | None
    versions: dict[str, str]


class Version(Document):
    IF_CHANGED = "warn"
    REMEDY = "Restore it from a copy, or remove that version with `raycipe models delete NAME:NUMBER --force`"

    name: str
    number: int
    created: str
    origin: str
    """The run and step that made it, so that one checkpoint is registered once."""
    task: str
    synthetic: bool
    payload: str
    files: dict[str, str]
    """File name to SHA-256."""
    metrics: dict[str, float]
    score: Score | None
    lineage: Lineage
    imported_from: str | None = None

    @property
    def ref(self) -> str:
        return f"{self.name}:{self.number}"

    @property
    def checksum(self) -> str:
        """The checksum of all its files. Results are tied to it, as a name or folder may later hold another model."""
        return digest(self.files)

    def shares_validation_with(self, other: "Version") -> bool:
        if self.score and other.score and self.score.records and other.score.records:
            return self.score.records == other.score.records
        return self._validation_subset() == other._validation_subset()

    def _validation_subset(self) -> list[Any]:
        validation = self.lineage.config["validation"]
        return [self.lineage.data_fingerprint, validation["limit"], validation["seed"], self.task]

    def common_scores(self, other: "Version") -> tuple[Score, Score] | None:
        """The two on one scale: the metric that chose both, else one that both have on the same validation records."""
        if not (self.score and other.score):
            return None
        if self.score.is_comparable(other.score):
            return self.score, other.score
        same_words = self.score.vocabulary is not None and self.score.vocabulary == other.score.vocabulary
        fair = [COMMON_METRIC, *(name for name in sorted(self.metrics) if same_words and name.endswith("_nll"))]
        metric = next((name for name in fair if name in self.metrics and name in other.metrics), None)
        if metric is None or not self.shares_validation_with(other):
            return None
        own, theirs = (
            Score(metric=metric, value=each.metrics[metric], higher_is_better=higher_is_better(metric), basis="")
            for each in (self, other)
        )
        return own, theirs


class AliasMove(Document):
    IF_CHANGED = "warn"
    REMEDY = "If that is the alias's last move, set it again with `raycipe models alias`"

    number: int | None
    """None where the alias was removed."""
    moved: str
    reason: str


class Deletion(Document):
    deleted: str
