"""The t-SNE map of raw and changed ingredient states."""

from dataclasses import dataclass

import numpy as np
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors

from raycipe.analysis.states import Pool, State
from raycipe.errors import UserError
from raycipe.evaluation.options import at_least
from raycipe_models.seeds import derive_seed

MAP_POINTS = 2000
NEIGHBOURS = 10
_PERPLEXITY = 30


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


def state_map(pool: Pool, points: int = MAP_POINTS, seed: int = 0) -> StateMap:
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
