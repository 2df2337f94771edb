"""The choices that `score` and `evaluate` share."""

from dataclasses import dataclass
from os import PathLike

from raycipe.errors import UserError
from raycipe.storage.location import Location

Place = str | PathLike[str] | Location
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


def at_least(flag: str, value: float | None, least: int) -> None:
    if value is not None and value < least:
        raise UserError(f"{flag} must be at least {least}, not {value}")


def at_most(flag: str, value: float | None, most: int) -> None:
    if value is not None and value > most:
        raise UserError(f"{flag} must be at most {most:,}, not {value}")
