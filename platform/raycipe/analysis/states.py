"""The pool of ingredient states: every raw one, and every one after a step that selected it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raycipe.analysis.simulation import SELECTED, Video


@dataclass(frozen=True)
class State:
    video: str
    ingredient: str
    step: int | None = None
    """Counted from 0; None for a raw state."""
    sentence: str = ""
    actions: tuple[str, ...] = ()
    """The step's labels, not the simulator's own guess."""
    earlier_actions: tuple[str, ...] = ()
    """Those of the earlier steps that selected this ingredient."""

    @property
    def changed(self) -> bool:
        return self.step is not None

    def __str__(self) -> str:
        if not self.changed:
            return f"raw {self.ingredient}"
        return f"{self.ingredient} after {', '.join(self.actions) or 'a step without a known action'}"


@dataclass(frozen=True)
class Pool:
    states: list[State]
    """An ingredient's raw state is followed by its changed ones, in order."""
    vectors: np.ndarray


def pool_of(videos: Sequence[Video]) -> Pool:
    states, vectors = [], []
    for video in videos:
        simulated = video.simulated
        for index, name in enumerate(map(str.lower, simulated.ingredients)):
            states.append(State(simulated.id, name))
            vectors.append(simulated.raw[index])
            earlier: tuple[str, ...] = ()
            for step in np.flatnonzero(simulated.selection[:, index] > SELECTED).tolist():
                actions = tuple(simulated.verbs[verb] for verb in np.flatnonzero(video.performs[step]))
                states.append(State(simulated.id, name, step, video.sentences[step], actions, earlier))
                vectors.append(simulated.states[step, index])
                earlier += actions
    return Pool(states, np.stack(vectors))
