"""What the registry records."""

from typing import Any

from pydantic import BaseModel

from raycipe.storage.documents import Document, digest
from raycipe_models.corpus import EncoderInfo


def higher_is_better(metric: str) -> bool:
    return not (metric.endswith("_nll") or metric.removeprefix("oracle_").startswith("repetition"))


class Score(BaseModel):
    metric: str
    value: float
    higher_is_better: bool
    basis: str
    """A fingerprint of the validation records and of whatever else changes the metric's meaning."""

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
        """Of its files together. Results belong to this, as a name or a folder may come to hold another model."""
        return digest(self.files)


class AliasMove(Document):
    IF_CHANGED = "warn"
    REMEDY = "If that is the alias's last move, set it again with `raycipe models alias`"

    number: int | None
    """None where the alias was removed."""
    moved: str
    reason: str


class Deletion(Document):
    deleted: str
