"""An alias is an append-only list of moves, each claimed by a conditional write."""

from collections.abc import Callable
from dataclasses import dataclass

from raycipe.registry.version import AliasMove
from raycipe.runtime.documents import now, numbered, passing_over_damage
from raycipe.runtime.location import Location

Decision = Callable[[], tuple[int | None, str] | None]


@dataclass(frozen=True)
class Alias:
    folder: Location

    def history(self) -> list[AliasMove]:
        moves = []
        for file in self._files().values():
            with passing_over_damage():
                moves.append(AliasMove.read(file))
        return moves

    def target(self) -> int | None:
        files = self._files()
        return AliasMove.read(files[max(files)]).number if files else None

    def move(self, decide: Decision) -> bool:
        """`decide` gives a version and a reason, or None to stay. It is asked again if another process moved the
        alias meanwhile."""
        while True:
            file = self.folder / f"{max(self._files(), default=0) + 1:06}.json"
            decision = decide()
            if decision is None:
                return False
            number, reason = decision
            if AliasMove(number=number, moved=now(), reason=reason).create(file):
                return True

    def _files(self) -> dict[int, Location]:
        return numbered(self.folder, 6)
