"""Stand-ins for video features: what is done, to which ingredients, and how they change."""

from functools import cache

import numpy as np

from raycipe_models.seeds import derive_seed

CLIP_WIDTH = 32
CLIP_ROWS = (2, 3, 4)
NOISE = 0.5

Change = tuple[str, str, str]
"""An ingredient, its state before a step, and its state after."""


@cache
def _look(kind: str, name: str) -> np.ndarray:
    # The same for every seed, so that a model trained on one sample can read another.
    return np.random.default_rng(derive_seed("sample", kind, name)).standard_normal(CLIP_WIDTH)


@cache
def clean_clip(action: str, changes: tuple[Change, ...], rows: int) -> np.ndarray:
    """A clip without its noise. From the first row to the last, the old states fade into the new."""
    progress = np.linspace(0, 1, rows)[:, None]
    clip = np.tile(_look("action", action), (rows, 1))
    for ingredient, before, after in changes:
        state = (1 - progress) * _look("state", before) + progress * _look("state", after)
        clip += (_look("ingredient", ingredient) + state / 2) / np.sqrt(len(changes))
    return clip.astype(np.float32)
