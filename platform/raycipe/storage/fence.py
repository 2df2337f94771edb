"""Who may write to a run or sweep: the newest attempt. Nobody waits for a dead job's lock."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from raycipe.errors import Damaged, Superseded
from raycipe.storage.documents import Document, now, numbered, passing_over_damage
from raycipe.storage.location import Location, NotFound
from raycipe.utils.versions import code_versions, task_versions


class Attempt(Document):
    started: str
    token: str
    config: dict[str, Any]
    versions: dict[str, str]


@dataclass(frozen=True)
class Fenced:
    root: Location
    attempt: int = 0
    """This job's number among all that have worked here; 0 for a reader."""
    token: str | None = field(default=None, compare=False)
    """Identifies that attempt. Its number cannot, since numbers start again when a name is deleted and reused."""

    @property
    def name(self) -> str:
        return self.root.name

    def claim(self, config: dict[str, Any]) -> Self:
        """Become the newest attempt. An older job that still lives stops at its next write."""
        versions = code_versions() | task_versions(config.get("task"))
        attempt = Attempt(started=now(), token=uuid.uuid4().hex, config=config, versions=versions)
        number = self.newest_attempt() + 1
        while not attempt.create(self._attempt_file(number)):
            number += 1
        return type(self)(self.root, number, attempt.token)

    def renew(self) -> Self:
        """The next attempt of this same job, which fences out any of its workers that were only believed dead."""
        self.check_fence()
        attempt = self.attempt_record(self.attempt).model_copy(update={"started": now(), "token": uuid.uuid4().hex})
        if not attempt.create(self._attempt_file(self.attempt + 1)):
            raise self._superseded()
        return type(self)(self.root, self.attempt + 1, attempt.token)

    def newest_attempt(self) -> int:
        return max(numbered(self.root / "attempts", 4), default=0)

    def last_attempt(self) -> Attempt | None:
        with suppress(NotFound), passing_over_damage():
            return self.attempt_record(self.newest_attempt())
        return None

    def attempt_record(self, number: int) -> Attempt:
        return Attempt.read(self._attempt_file(number))

    def is_superseded(self) -> bool:
        return self._attempt_file(self.attempt + 1).is_file()

    def was_deleted(self) -> bool:
        """Whether the folder was deleted, or deleted and made again, since this job claimed it."""
        try:
            return self.token is not None and self.attempt_record(self.attempt).token != self.token
        except (NotFound, Damaged) as error:
            return isinstance(error, NotFound)

    def check_fence(self) -> None:
        if self.was_deleted():
            raise Superseded(f"{self.name!r} was deleted, so its job stopped")
        if self.is_superseded():
            raise self._superseded()

    def _superseded(self) -> Superseded:
        return Superseded(f"a newer job has taken over {self.name!r}, so this one stopped")

    def _attempt_file(self, number: int) -> Location:
        return self.root / f"attempts/{number:04}.json"
