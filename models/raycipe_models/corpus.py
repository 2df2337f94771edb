"""What a new model may know about its training data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel

from raycipe_models.errors import UserError

VERB_LIST_SIZE = 250
GLOVE_SPREAD = 0.4
"""About the standard deviation of GloVe's entries, to which other word vectors are scaled."""


class EncoderInfo(BaseModel):
    """Enough to make the same features again."""

    name: str
    revision: str | None = None
    preprocessing: dict[str, str | int | float | bool] = {}

    @property
    def is_int8(self) -> bool:
        return self.preprocessing.get("precision") == "int8"

    def unquantized(self) -> "EncoderInfo":
        """The same model in floating point. Its vectors lie in the same space, but are not the same numbers."""
        rest = {key: value for key, value in self.preprocessing.items() if key != "precision"}
        return self.model_copy(update={"preprocessing": rest}) if self.is_int8 else self


def same_encoder(one: EncoderInfo | None, other: EncoderInfo | None) -> bool:
    """Whether both are known, and are one model in either precision."""
    return one is not None and other is not None and one.unquantized() == other.unquantized()


class StreamInfo(BaseModel):
    width: int
    encoder: EncoderInfo | None = None
    """None for features that came as files."""
    mean: list[float]
    std: list[float]
    """Per dimension, over the training split's steps, each step's rows averaged first."""
    space: str | None = None
    """The user's label for features that came as files. Streams with the same label are aligned."""
    frame_rate: float | None = None
    """Frames a second that were sampled from video files; None for stills and for features from files."""


class Counts(BaseModel):
    """Occurrences in the training split."""

    words: dict[str, int] = {}
    """Tokens, case kept."""
    ingredients: dict[str, int] = {}
    opening_words: dict[str, int] = {}
    """The lower-cased first word of each step."""
    actions: dict[str, int] = {}
    """Action labels that came with the data."""

    def likely_verbs(self, size: int = VERB_LIST_SIZE) -> list[str]:
        """Instructions are imperative, so the words that most often open one are verbs."""
        return [word for word in by_frequency(self.opening_words) if word not in _NOT_VERBS][:size]


_OTHER_OPENERS = """
a about after again all also alternatively an and any are as at be before both but by do during each either
finally first for from have here how however i if immediately in into is it its just last lastly later
meanwhile more my next no not note now of off on once one only optional or other otherwise over per second
since so some that the then there these they this those to together two under until up very we what when where
which while will with within without you your carefully evenly generously gently gradually lightly liberally
loosely quickly slowly thinly thoroughly finely coarsely using working starting
"""
_NOT_VERBS = frozenset(_OTHER_OPENERS.split())


def by_frequency(counts: Mapping[str, int], min_count: int = 1) -> list[str]:
    """Most frequent first; ties in alphabetical order, so that the result is reproducible."""
    return sorted((key for key, count in counts.items() if count >= min_count), key=lambda k: (-counts[k], k))


@dataclass(frozen=True)
class Corpus:
    counts: Counts
    streams: Mapping[str, StreamInfo]
    verbs: Sequence[str] = ()
    """The verb list from the user's file or the data's own; empty if there is none."""
    word_vectors: Callable[[Sequence[str], int], np.ndarray] | None = field(default=None, repr=False)
    """`(words, width) -> [words, width]` pretrained vectors; a row of NaN for a word that has none."""
    transcripts: Callable[[], Iterable[str]] = field(default=tuple, repr=False)
    """Reads all that is said in each training video that has a whole transcript."""

    def stream(self, name: str) -> StreamInfo:
        if name not in self.streams:
            raise UserError(f"the dataset has no stream {name!r}; it has: {', '.join(self.streams)}")
        return self.streams[name]
