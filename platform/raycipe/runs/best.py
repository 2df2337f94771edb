"""A run's best checkpoint so far, as a model that need not be registered."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from raycipe.errors import UserError
from raycipe.registry.registry import Registry
from raycipe.registry.version import Lineage, Version
from raycipe.runs.checkpoints import Checkpoint, Checkpoints
from raycipe.runs.run import Run
from raycipe.storage.documents import passing_over_damage
from raycipe.storage.location import NotFound
from raycipe.storage.store import StoreLike, is_name, open_store

RUN_PREFIX = "run:"


@dataclass(frozen=True)
class Best:
    run: Run
    checkpoint: Checkpoint
    version: Version
    """What registering would record, but with the number 0 and no score."""

    @classmethod
    def find(cls, run: Run) -> Self | None:
        """The last checkpoint if none was validated, and None before the first update is saved."""
        record, checkpoints = run.record(), Checkpoints(run)
        latest = checkpoints.latest()
        if latest is None or not latest.step:
            return None
        ranked = latest.ranked(record.config["validation"]["metric"])
        best = checkpoints.get(ranked[0].checkpoint) if ranked else latest
        attempt = None
        with suppress(NotFound), passing_over_damage():
            attempt = run.attempt_record(best.attempt)
        attempt = attempt or run.last_attempt()
        files = {path.removeprefix("model/"): sha for path, sha in best.files.items() if path.startswith("model/")}
        version = Version(
            name=run.name,
            number=0,
            created=record.created,
            origin=f"{record.uid}/{best.step}",
            task=record.config["task"],
            synthetic=record.data.synthetic,
            payload="",
            files=files,
            metrics=ranked[0].metrics if ranked else {},
            score=None,
            lineage=Lineage(
                run=run.name,
                step=best.step,
                config=attempt.config if attempt else record.config,
                dataset=record.data.name,
                data_fingerprint=record.data.fingerprint,
                encoders=record.data.encoders,
                parent=record.parent,
                sweep=record.sweep,
                trial=record.trial,
                versions=attempt.versions if attempt else {},
            ),
        )
        return cls(run, best, version)

    @classmethod
    def of(cls, run: Run) -> Self:
        if best := cls.find(run):
            return best
        raise UserError(
            f"the run {run.name} has saved no trained weights yet: `raycipe runs resume {run.name}` goes on"
        )

    @property
    def ref(self) -> str:
        return RUN_PREFIX + self.run.name

    def files(self) -> dict[str, bytes]:
        return Checkpoints(self.run).read(self.checkpoint, "model")


def run_meant(ref: str, store: StoreLike) -> Run | None:
    """`run:NAME`, or `runs/NAME` as in a report. A bare name means a run only if no registered model has it."""
    name = ref.removeprefix(RUN_PREFIX if ref.startswith(RUN_PREFIX) else "runs/")
    if not is_name(name) or Registry(store).has(ref):
        return None
    run = Run.named(name, open_store(store))
    return run if ref.startswith(RUN_PREFIX) or Run.called(name, open_store(store)) else None
