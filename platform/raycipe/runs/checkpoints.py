"""Checkpoints in the store. The files go first and the marker last, so an unmarked folder is not a checkpoint."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from raycipe.data.plan import Position
from raycipe.errors import UserError
from raycipe.registry.model_files import MODEL_FILES
from raycipe.registry.version import higher_is_better
from raycipe.runs.run import Run, Validation
from raycipe.storage.documents import Document, read_verified, write_files
from raycipe.storage.location import Location, NotFound
from raycipe.storage.retry import without_retries
from raycipe.storage.store import OwnFiles

MARKER = "checkpoint.json"
RESUME_FILE = "resume/state.pt"
_FOLDER = re.compile(r"attempt-(\d+)-step-(\d+)")
_FILES = rf"{MARKER}|{RESUME_FILE}|model/({MODEL_FILES})"


class Checkpoint(Document):
    IF_CHANGED = "warn"
    REMEDY = "Restore it from a copy, or train under another --name"

    name: str = ""
    attempt: int = 0
    step: int = 0
    position: Position = Position()
    validations: list[Validation] = []
    files: dict[str, str] = {}
    """Path to SHA-256."""

    def ranked(self, metric: str) -> list[Validation]:
        return ranked(self.validations, metric)

    def validations_without_gain(self, metric: str) -> int:
        scheduled = [validation for validation in self.validations if validation.scheduled]
        best = ranked(scheduled, metric)
        return sum(validation.step > best[0].step for validation in scheduled) if best else 0


def ranked(validations: list[Validation], metric: str) -> list[Validation]:
    """Best first. Of two with the same score, the earlier comes first."""
    scored = (validation for validation in validations if metric in validation.metrics)
    return sorted(scored, key=lambda validation: validation.metrics[metric], reverse=higher_is_better(metric))


@dataclass(frozen=True)
class Checkpoints:
    run: Run

    def name_at(self, step: int) -> str:
        return f"attempt-{self.run.attempt:04}-step-{step:09}"

    def names(self) -> list[str]:
        """Oldest first, finished or not."""
        return [name for name in (self.run.root / "checkpoints").children() if _FOLDER.fullmatch(name)]

    def _folder(self, name: str) -> Location:
        return self.run.root / "checkpoints" / name

    def own_files(self, name: str) -> OwnFiles:
        return OwnFiles(self._folder(name), _FILES)

    def get(self, name: str) -> Checkpoint:
        return Checkpoint.read(self._folder(name) / MARKER)

    def latest(self) -> Checkpoint | None:
        names = self.names()
        for name in reversed(names):
            with suppress(NotFound):
                return self.get(name)
        # A run that is under way may have replaced every checkpoint of that listing.
        return None if names == self.names() else self.latest()

    def read(self, checkpoint: Checkpoint, folder: str) -> dict[str, bytes]:
        """The files of `model` or of `resume`, checked."""
        prefix = f"{folder}/"
        digests = {path.removeprefix(prefix): sha for path, sha in checkpoint.files.items() if path.startswith(prefix)}
        return read_verified(self._folder(checkpoint.name) / folder, digests)

    def save(self, state: Checkpoint, model: Mapping[str, bytes], resume: bytes | None) -> Checkpoint:
        name = self.name_at(state.step)
        folder = self._folder(name)
        self.run.check_fence()  # if the run was deleted, these files could replace a later run's of this name
        files = {f"model/{path}": data for path, data in model.items()} | ({RESUME_FILE: resume} if resume else {})
        try:
            digests = write_files(folder, files)
        except UserError:
            with suppress(UserError), without_retries():  # on a full disk, this makes room to record the failure
                if not (folder / MARKER).is_file():
                    folder.delete()
            raise
        saved = state.model_copy(update={"name": name, "attempt": self.run.attempt, "files": digests})
        self.run.check_fence()
        saved.write(folder / MARKER)
        return saved

    def prune(self, latest: Checkpoint, metric: str, keep_best: int) -> None:
        """Keep the latest whole, and the models of the best few."""
        best = {validation.checkpoint for validation in latest.ranked(metric)[:keep_best]}
        self.run.check_fence()
        for name in self.names():
            folder = self._folder(name)
            if name < latest.name and name in best:
                OwnFiles(folder, RESUME_FILE).delete()
            elif name < latest.name:
                self.delete(name)

    def delete(self, name: str) -> None:
        """The marker goes first, so that no half of a checkpoint is taken for a whole."""
        own = self.own_files(name)
        if not own.folder.is_link():  # what lies behind a link is the user's
            (own.folder / MARKER).delete()
            own.delete()
