"""A run's folder in the store: its record, its live status, and who may write to it."""

import re
import uuid
from contextlib import suppress
from typing import Any, Literal, Self

from pydantic import BaseModel

from raycipe.data.dataset import Dataset
from raycipe.data.plan import EvenOrder
from raycipe.errors import UserError
from raycipe.runs.heartbeat import has_live_job
from raycipe.storage.documents import Document, now, passing_over_damage
from raycipe.storage.fence import Fenced
from raycipe.storage.location import NotFound
from raycipe.storage.store import Store
from raycipe_models.corpus import EncoderInfo


class DataRecord(BaseModel):
    name: str
    uri: str
    fingerprint: str
    synthetic: bool
    encoders: dict[str, EncoderInfo | None]


class RunRecord(Document):
    FORMAT = 2
    IF_CHANGED = "warn"
    REMEDY = "Restore it from a copy, or train under another --name. The run's registered models do not need it"

    name: str
    uid: str
    """Tells this run from a deleted or foreign one of the same name."""
    created: str
    config: dict[str, Any]
    data: DataRecord
    parent: str | None = None
    sweep: str | None = None
    trial: int | None = None
    group: str | None = None
    """The name that it shares with the runs of its other seeds."""
    even_batches: bool = False
    """Fixed at the start, since a checkpoint's position holds for one order of the data only."""
    even_order: EvenOrder = "stratified"
    """Format 1 has no such key, and knew no other order."""
    verbs_sha256: str | None = None
    """Of the words in `data.verbs`. Early runs have none."""


class Validation(BaseModel):
    step: int
    metrics: dict[str, float]
    checkpoint: str
    scheduled: bool
    """False for the extra one at `--max-steps`, which must not count against patience."""


State = Literal["running", "finished", "stopped_early", "paused", "diverged", "failed"]
LIVE_STATES = ("starting", "running")


class Status(Document):
    REMEDY = "It is written again when the run's command is repeated"

    attempt: int
    state: State = "running"
    updated: str = ""
    step: int = 0
    last_step: int = 0
    losses: dict[str, float] = {}
    validations: list[Validation] = []
    floors: dict[str, dict[str, float]] = {}
    message: str = ""
    workers: int | None = None


class Run(Fenced):
    @classmethod
    def named(cls, name: str, store: Store) -> Self:
        return cls(store.folder("run", name))

    @classmethod
    def all(cls, store: Store) -> list[Self]:
        return cls.matching(".+", store)

    @classmethod
    def matching(cls, pattern: str, store: Store) -> list[Self]:
        named = (cls.named(name, store) for name in store.names("run") if re.fullmatch(pattern, name))
        return [run for run in named if run.exists()]

    @classmethod
    def of_group(cls, group: str, store: Store) -> list[Self]:
        """The runs of a group of seeds. Names are checked too, since a copy like `a-seed-0.bak` has the same record."""
        return [run for run in cls.matching(rf"{re.escape(group)}-seed--?\d+", store) if run.record().group == group]

    @classmethod
    def called(cls, name: str, store: Store) -> list[Self]:
        """The run of that name, else those of that group."""
        return [run] if (run := cls.named(name, store)).exists() else cls.of_group(name, store)

    def exists(self) -> bool:
        return (self.root / "run.json").is_file()

    def record(self) -> RunRecord:
        if not self.exists():
            if seeds := Run.of_group(self.name, Store(self.root.parent.parent)):
                names = ", ".join(run.name for run in seeds)
                raise UserError(f"{self.name} is a group of seeds. Name one of its runs: {names}")
            raise UserError(f"there is no run {self.name!r} in {self.root.parent.parent}; see `raycipe runs list`")
        return RunRecord.read(self.root / "run.json")

    def create(self, **fields: Any) -> bool:
        return RunRecord(name=self.name, uid=uuid.uuid4().hex, created=now(), **fields).create(self.root / "run.json")

    def status(self) -> Status | None:
        with suppress(NotFound), passing_over_damage():
            return Status.read(self.root / "status.json")
        return None

    def state(self) -> str:
        """The stored `State`, or what only a reader can tell: `starting`, and `died` if its job is gone."""
        status = self.status()
        if status and status.state != "running" and status.attempt >= self.newest_attempt():
            return status.state
        if has_live_job(self, status.updated if status else self.record().created):
            return "running" if status and status.attempt >= self.newest_attempt() else "starting"
        status = self.status()  # the job may have ended just now
        return status.state if status and status.state != "running" else "died"

    def settings(self) -> dict[str, Any]:
        """The config of its last job."""
        record, attempt = self.record(), self.last_attempt()
        return attempt.config if attempt else record.config

    def dataset(self, store: Store) -> Dataset | None:
        """The dataset that it trained on. It is looked up by name before its URI, as the store may have moved."""
        data = self.record().data
        return Dataset.with_fingerprint(data.fingerprint, [data.name, data.uri], store)

    def set_status(self, status: Status) -> None:
        self.check_fence()
        status.model_copy(update={"updated": now()}).write(self.root / "status.json")
