"""What a frame shows, by its likeness to sentences in the encoder's shared space."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from raycipe.inference.cache import About, DamagedCache, pack, unpack
from raycipe.inference.prompts import COOKING, NOT_COOKING, ingredient_prompt
from raycipe.media.steps import unit_rows
from raycipe.runtime.documents import digest
from raycipe.runtime.location import Location, NotFound

if TYPE_CHECKING:
    from raycipe_models.encoders.base import SentenceEncoder

_SHARPNESS = 100
"""About the scale at which CLIP and SigLIP were trained."""
_LEAST_SHARE = 0.15
_MOST_GUESSES = 10


@dataclass(frozen=True)
class Lens:
    scenes: np.ndarray
    """The vectors of `COOKING`, then of `NOT_COOKING`."""
    ingredients: np.ndarray
    names: Sequence[str]

    @classmethod
    def of(cls, encoder: "SentenceEncoder", names: Sequence[str], cache: Location) -> Self:
        sentences = [*COOKING, *NOT_COOKING, *map(ingredient_prompt, names)]
        file = cache / f"prompts/{digest([encoder.info.model_dump(), encoder.precision, sentences])[:32]}.npz"
        vectors = None
        with suppress(NotFound, DamagedCache):
            vectors = unpack(file)[1]["rows"]
        if vectors is None:
            vectors = encoder.encode(sentences)
            file.write_bytes(pack(About(), {"rows": vectors}))
        scenes = len(COOKING) + len(NOT_COOKING)
        return cls(vectors[:scenes], vectors[scenes:], names)

    def cooking(self, rows: np.ndarray) -> np.ndarray:
        """Each row's probability of showing cooking."""
        return _shares(rows, self.scenes)[:, : len(COOKING)].sum(1).clip(0, 1)

    def guess_ingredients(self, clips: Sequence[np.ndarray]) -> list[str]:
        """Those that stand out in some step, in order of appearance. There is always one, unless there are no steps."""
        if not (clips and self.names):
            return []
        shares = _shares(np.stack([clip.mean(0) for clip in clips]), self.ingredients)
        best = shares.max(0)
        likeliest = np.argsort(-best, kind="stable")[:_MOST_GUESSES]
        chosen = [index for index in likeliest if best[index] >= _LEAST_SHARE] or [likeliest[0]]
        return [self.names[index] for index in sorted(chosen, key=lambda index: shares[:, index].argmax())]


def _shares(rows: np.ndarray, sentences: np.ndarray) -> np.ndarray:
    likeness = _SHARPNESS * unit_rows(rows) @ sentences.T
    weights = np.exp(likeness - likeness.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)
