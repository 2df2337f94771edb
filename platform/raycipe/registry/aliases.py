"""An alias is an append-only list of moves, each claimed by a conditional write."""

from collections.abc import Callable
from dataclasses import dataclass

from raycipe.registry.version import AliasMove
from raycipe.runtime.documents import now
from raycipe.runtime.location import Location

Decision = Callable[[list[AliasMove]], tuple[int | None, str] | None]


@dataclass(frozen=True)
class Alias:
    folder: Location

    def history(self) -> list[AliasMove]:
        return [AliasMove.read(self.folder / name) for name in self.folder.children() if name.endswith(".json")]

    def target(self) -> int | None:
        history = self.history()
        return history[-1].number if history else None

    def move(self, decide: Decision) -> bool:
        """`decide` sees the history and gives a version and a reason, or None to stay. It is asked again if
        another process moved the alias meanwhile."""
        while True:
            history = self.history()
            decision = decide(history)
            if decision is None:
                return False
            number, reason = decision
            if AliasMove(number=number, moved=now(), reason=reason).create(self.folder / f"{len(history) + 1:06}.json"):
                return True
