"""The built-in synthetic sample: made-up recipes with matching clip features."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from random import Random

import numpy as np

from raycipe.data.sample.dishes import DISHES, Dish, Move
from raycipe_models.records import Procedure, Step
from raycipe_models.seeds import derive_seed

CLIP_WIDTH = 32
CLIP_ROWS = (2, 3, 4)
NOISE = 0.5

Change = tuple[str, str, str]
"""An ingredient, its state before a step, and its state after."""

DEFAULT_SAMPLE_SIZE = 600
SAMPLE_VERSION = 1
"""Raise this whenever the same seed gives other records."""

_SPLIT_CYCLE = ("train",) * 8 + ("val", "test")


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


@dataclass(frozen=True)
class Prompt:
    ingredients: tuple[str, ...]
    steps: tuple[str, ...]


SAMPLE_PROMPT = Prompt(ingredients=("eggs", "butter", "salt"), steps=("Whisk the eggs with salt.",))
"""A beginning that the sample holds, and that it continues in several ways."""


@dataclass(slots=True)
class _Ingredient:
    name: str
    state: str = "whole"

    def __str__(self) -> str:
        return self.name


def sample_procedures(count: int, seed: int = 0) -> Iterator[Procedure]:
    """Record i depends on `seed` and i alone."""
    return (_procedure(seed, index) for index in range(count))


def _procedure(seed: int, index: int) -> Procedure:
    record_seed = derive_seed("sample", seed, index)
    random = Random(record_seed)
    dish = random.choice(DISHES)
    pantry = {role: _Ingredient(name) for role, names in dish.choices.items() if (name := random.choice(names))}
    moves = [
        move
        for move in _in_valid_order(dish, random)
        if move.named_roles <= pantry.keys() and random.random() < move.chance
    ]
    shape = len(moves), max(CLIP_ROWS), CLIP_WIDTH
    noises = NOISE * np.random.default_rng(record_seed).standard_normal(shape, np.float32)
    steps, clock = [], 0.0
    for move, noise in zip(moves, noises, strict=True):
        step = _perform(move, pantry, noise, random)
        step.start = clock + 1 + int(8 * random.random())
        step.end = clock = step.start + int(move.seconds * (0.5 + random.random()))
        steps.append(step)
    ingredients = [ingredient.name for ingredient in pantry.values()]
    random.shuffle(ingredients)
    return Procedure(
        id=f"synthetic-{seed}-{index:07d}",
        steps=steps,
        ingredients=ingredients,
        dish=dish.name,
        split=_SPLIT_CYCLE[index % len(_SPLIT_CYCLE)],
        duration=clock + 5,
    )


def _in_valid_order(dish: Dish, random: Random) -> Iterator[Move]:
    done: frozenset[int] = frozenset()
    for _ in dish.moves:
        index, done = random.choice(dish.openings(done))
        yield dish.moves[index]


def _perform(move: Move, pantry: dict[str, _Ingredient], noise: np.ndarray, random: Random) -> Step:
    sentence = random.choice(move.sentences).format_map(pantry)
    changes = []
    for role in move.roles:
        ingredient = pantry[role]
        after = move.new_states.get(role, ingredient.state)
        changes.append((ingredient.name, ingredient.state, after))
        ingredient.state = after
    rows = random.choice(CLIP_ROWS)
    return Step(sentence, streams={"video": clean_clip(move.action, tuple(changes), rows) + noise[:rows]})
