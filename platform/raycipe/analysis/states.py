"""The pool of ingredient states, raw and after each step that selected them, and its t-SNE map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors

from raycipe.analysis.simulation import SELECTED, SimulatedVideo
from raycipe.errors import UserError, at_least
from raycipe_models.seeds import derive_seed

MAP_POINTS = 2000
NEIGHBOURS = 10
_PERPLEXITY = 30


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
class StatePool:
    states: list[State]
    """An ingredient's raw state is followed by its changed ones, in order."""
    vectors: np.ndarray


def pool_of(videos: Sequence[SimulatedVideo]) -> StatePool:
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
    return StatePool(states, np.stack(vectors))


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    state: State


@dataclass(frozen=True)
class StateMap:
    raw: int
    changed: int
    """In the whole pool, of which `points` may be a sample."""
    same_kind: float
    """Of each point's nearest neighbours before projection, the percentage that are raw or changed like itself."""
    chance: float
    points: list[Point]


def state_map(pool: StatePool, points: int = MAP_POINTS, seed: int = 0) -> StateMap:
    at_least("--points", points, NEIGHBOURS + 1)
    if len(pool.states) <= NEIGHBOURS:
        raise UserError(f"{len(pool.states)} ingredient states are too few for a map: use more videos")
    generator = np.random.default_rng(derive_seed(seed, "map"))
    kept = np.sort(generator.permutation(len(pool.states))[:points])
    is_changed = np.array([state.changed for state in pool.states])
    vectors, kinds = pool.vectors[kept], is_changed[kept]

    # t-SNE can make clusters up, so the separation is measured on the vectors themselves.
    neighbours = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(vectors).kneighbors(return_distance=False)
    alike = np.where(kinds, kinds.sum(), (~kinds).sum()) - 1
    projection = TSNE(perplexity=min(_PERPLEXITY, (len(kept) - 1) / 3), random_state=generator.integers(2**32))
    places = projection.fit_transform(vectors).tolist()
    return StateMap(
        raw=int((~is_changed).sum()),
        changed=int(is_changed.sum()),
        same_kind=100 * float((kinds[neighbours] == kinds[:, None]).mean()),
        chance=100 * float(alike.mean()) / (len(kept) - 1),
        points=[Point(x, y, pool.states[index]) for (x, y), index in zip(places, kept, strict=True)],
    )
