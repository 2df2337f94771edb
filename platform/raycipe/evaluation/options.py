"""The choices that `score` and `evaluate` share."""

from dataclasses import dataclass

from raycipe.errors import at_least, at_most
from raycipe.storage.location import Place

MAX_RESAMPLES = 100_000


@dataclass(frozen=True)
class Scoring:
    verbs: Place | None = None
    """A word list for `verb`. None: the words that most often open a training step."""
    ingredient_list: Place | None = None
    """A word list in place of the ingredient names that the references give."""
    meteor: bool = True
    sentence_average: bool = False
    """Also give BLEU and METEOR as means over the examples, under `sentence_` names."""
    resamples: int = 1000
    """Of the bootstrap; 0 for no intervals."""
    limit: int | None = None
    """Use a seeded subset of so many records of a prepared dataset."""
    seed: int = 0
    step: int | None = None
    """Score only this step of each record, counted from 1."""

    def __post_init__(self) -> None:
        at_least("--resamples", self.resamples, 0)
        at_most("--resamples", self.resamples, MAX_RESAMPLES)
        at_least("--only-step", self.step, 1)
        at_least("--limit", self.limit, 1)
