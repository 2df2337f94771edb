"""What a frame shows, by its likeness to sentences in the encoder's shared space. The sentences are model-written."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from raycipe.inference.cache import About, DamagedCache, pack, unpack
from raycipe.storage.documents import digest
from raycipe.storage.location import Location, NotFound
from raycipe_models.records import unit_rows

if TYPE_CHECKING:
    from raycipe_models.encoders.base import SentenceEncoder

COOKING = (
    "hands preparing food in a kitchen",
    "a close-up of food cooking in a pan",
    "a pot of food on a stove",
    "chopping ingredients on a cutting board",
    "mixing ingredients in a bowl",
    "a person cooking at a kitchen counter",
    "food being put on a plate",
    "a tray of food going into an oven",
    "food on a grill",
    "a kitchen worktop with ingredients and utensils, seen from above",
)
NOT_COOKING = (
    "a person's face, talking to the camera",
    "a portrait of a presenter speaking",
    "a host looking into the camera and talking in a kitchen",
    "people sitting and talking in an interview",
    "a title card with text and a logo",
    "a slide of text on a plain background",
    "a subscribe button on an end screen",
    "a blank black screen",
    "a blank white screen",
    "a test pattern or abstract coloured graphics",
    "a street, a building or a landscape",
    "a pet or a wild animal",
    "a screenshot of a computer",
)

_INGREDIENTS = """
almonds, apple, asparagus, avocado, bacon, banana, basil, batter, beans, beef, bell pepper, blueberries, bread,
bread crumbs, broccoli, broth, buns, butter, cabbage, carrots, cauliflower, celery, cheese, chicken, chickpeas, chili,
chocolate, cilantro, coconut, corn, crab, cream, cucumber, dough, eggplant, eggs, fish, flour, garlic, ginger,
green onions, ham, honey, ketchup, lamb, lemon, lentils, lettuce, lime, mayonnaise, meat, milk, mint, mushrooms,
mussels, mustard, noodles, oats, oil, olives, onion, orange, parsley, pasta, peanuts, peas, pepper, pickles,
pineapple, pork, potatoes, pumpkin, raisins, rice, salmon, salt, sausage, seaweed, sesame, shrimp, soy sauce,
spaghetti, spinach, squid, steak, strawberries, sugar, tofu, tomatoes, tomato sauce, tortillas, tuna, turkey, walnuts,
water, wine, yogurt, zucchini
"""
COMMON_INGREDIENTS = tuple(name.strip() for name in _INGREDIENTS.split(","))
"""The names to look for when the models keep no list of ingredients."""

_SHARPNESS = 100
"""About the scale at which CLIP and SigLIP were trained."""
_LEAST_SHARE = 0.15
_MOST_GUESSES = 10


def ingredient_prompt(name: str) -> str:
    return f"a photo of cooking with {name}"


@dataclass(frozen=True)
class FrameClassifier:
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

    def ingredients_in(self, clip: np.ndarray) -> list[str]:
        """Those that stand out in one step, the likeliest first."""
        if not self.names:
            return []
        (shares,) = _shares(clip.mean(0, keepdims=True), self.ingredients)
        return [self.names[index] for index in np.argsort(-shares, kind="stable") if shares[index] >= _LEAST_SHARE]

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
