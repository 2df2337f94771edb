"""How a family of synthetic dishes is described."""

import re
from collections.abc import Callable, KeysView
from dataclasses import dataclass
from functools import cache, cached_property


@dataclass(frozen=True)
class Move:
    """One thing that a cook does."""

    name: str
    wordings: str
    """Sentences, separated by `|`. `{fat}` is the ingredient in that role, and `{fat.state}` its state."""
    after: str = ""
    """The moves that must come first, where they happen at all. Any other order is valid."""
    makes: str = ""
    """`state role role...`: the new state of those ingredients."""
    chance: float = 1.0
    seconds: int = 20

    @cached_property
    def action(self) -> str:
        """The name without its qualifier: `chop.herb` and `chop.onion` look alike on video."""
        return self.name.partition(".")[0]

    @cached_property
    def sentences(self) -> list[str]:
        return self.wordings.split("|")

    @cached_property
    def prerequisites(self) -> frozenset[str]:
        return frozenset(self.after.split())

    @cached_property
    def new_states(self) -> dict[str, str]:
        state, _, roles = self.makes.partition(" ")
        return dict.fromkeys(roles.split(), state)

    @cached_property
    def named_roles(self) -> KeysView[str]:
        return dict.fromkeys(re.findall(r"{(\w+)", self.wordings)).keys()

    @cached_property
    def roles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.named_roles, *self.new_states]))


@dataclass(frozen=True)
class Dish:
    name: str
    roles: dict[str, str]
    """Role -> the ingredients that can fill it, separated by `|`. An empty choice leaves the role out, and
    with it every move that names the role."""
    moves: tuple[Move, ...]

    @cached_property
    def choices(self) -> dict[str, list[str]]:
        return {role: names.split("|") for role, names in self.roles.items()}

    @cached_property
    def openings(self) -> Callable[[frozenset[int]], list[tuple[int, frozenset[int]]]]:
        """From the positions of the moves that are done to each move that may come next, with those done after it."""

        @cache
        def after(done: frozenset[int]) -> list[tuple[int, frozenset[int]]]:
            names = {self.moves[index].name for index in done}
            ready = (index for index, move in enumerate(self.moves) if move.prerequisites <= names)
            return [(index, done | {index}) for index in ready if index not in done]

        return after
