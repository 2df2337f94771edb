"""A video as the finder reads it, words in slots of time, and the targets that its true steps make."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, exp, log
from typing import Self

import numpy as np

from raycipe_models.finder.config import FinderConfig
from raycipe_models.records import Cue, Procedure, speaking_seconds
from raycipe_models.text.speech import spoken_words, stem, stems

WORD_FEATURES, SLOT_FEATURES, WORD_TARGETS = 6, 8, 4
_UNPUNCTUATED, _MOSTLY_UNHEARD = 0.1, 0.05
"""The shares of training videos that lose their punctuation, or most of their cues, as with some recognisers."""
_EDGE_SECONDS = 3.0
_NEAR_SECONDS = 6
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+")


@lru_cache(maxsize=1 << 17)
def words_of(text: str) -> tuple[str, ...]:
    """Every number in digits becomes "two", since some recognisers write numbers out and some do not."""
    return tuple("two" if word.isdigit() else word for word in spoken_words(text, drop_filler=False))


@lru_cache(maxsize=1 << 17)
def _sentence_ends(text: str) -> tuple[bool, ...]:
    """For each word, whether a full stop or the like follows it."""
    parts = [(len(words_of.__wrapped__(part)), part.endswith((".", "?", "!"))) for part in _SENTENCE_END.split(text)]
    return tuple(is_closed and at == count - 1 for count, is_closed in parts for at in range(count))


def word_times(cues: Sequence[Cue], counts: np.ndarray) -> np.ndarray:
    """Each word's time, at a cook's pace from its cue's start. Recognisers stretch a cue's end, so it is not used."""
    starts, group = np.unique([cue.start for cue in cues], return_inverse=True)
    words = np.bincount(group, counts)
    seconds = np.minimum(np.diff(starts, append=np.inf), speaking_seconds(words))
    owner = np.repeat(group, counts)
    place = np.arange(len(owner)) - (words.cumsum() - words)[owner]
    return starts[owner] + seconds[owner] * (place + 0.5) / words[owner]


@dataclass(frozen=True)
class Timeline:
    words: list[str]
    times: np.ndarray
    duration: float
    slots: int
    is_timed: bool
    """If not, the words are spread evenly over the video."""
    read: np.ndarray
    """Which of the record's words these are."""
    ends_sentence: np.ndarray

    @classmethod
    def of(cls, video: Procedure, config: FinderConfig, rng: np.random.Generator | None) -> Self:
        """`rng` is given only in training, where it varies the slots and drops some cues and punctuation."""
        cues = _cues(video)
        said = [words_of(cue.text) for cue in cues]
        counts = np.array(list(map(len, said)), int)
        words, is_timed = [word for own in said for word in own], video.cues is not None
        if is_timed:
            times = word_times(cues, counts)
            duration = video.duration or max([1.0, *times[-1:], *(cue.end for cue in cues)])
        else:  # estimated times come from the true steps, so the input has only the words' order
            duration = video.duration or speaking_seconds(len(words))
            times = duration * (np.arange(len(words)) + 0.5) / max(len(words), 1)
        read = times < duration
        slot = min(max(duration / config.slots, config.min_slot_seconds), config.max_slot_seconds)
        if rng:
            slot *= exp(rng.uniform(-config.stretch, config.stretch))
            unheard = rng.uniform(0.7, 1) if rng.random() < _MOSTLY_UNHEARD else rng.uniform(0, 2 * config.cue_dropout)
            read &= np.repeat(rng.random(len(cues)) >= unheard, counts)
        kept = np.flatnonzero(read)
        ends = np.array([flag for cue in cues for flag in _sentence_ends(cue.text)], bool)[kept]
        if rng and rng.random() < _UNPUNCTUATED:
            ends[:] = False
        return cls([words[i] for i in kept], times[kept], duration, ceil(duration / slot - 1e-9), is_timed, kept, ends)

    @property
    def slot_seconds(self) -> float:
        return self.duration / self.slots

    @property
    def word_slots(self) -> np.ndarray:
        return (self.times / self.slot_seconds).astype(np.int64).clip(0, self.slots - 1)

    def word_features(self) -> np.ndarray:
        """Whether a word is new to the video, how common it is there, and the pauses and full stops around it."""
        _, first, kind, counts = np.unique(self.words, return_index=True, return_inverse=True, return_counts=True)
        pauses = np.log1p(np.diff([0, *self.times, self.duration]).clip(0)) * self.is_timed
        is_new, ends = first[kind] == np.arange(len(kind)), self.ends_sentence
        return np.stack([is_new, np.log(counts[kind]) / 2, pauses[:-1], pauses[1:], np.roll(ends, 1), ends], 1)

    def slot_features(self) -> np.ndarray:
        words = np.bincount(self.word_slots, minlength=self.slots)
        middle = (np.arange(self.slots) + 0.5) / self.slots
        columns = (
            words == 0,
            np.log1p(words / self.slot_seconds),
            2 * middle - 1,
            2 * words.cumsum() / max(len(self.words), 1) - 1,
            np.exp(-middle * self.duration / 20),
            np.exp((middle - 1) * self.duration / 20),
            log(self.slot_seconds / 3),
            self.is_timed,
        )
        return np.stack(np.broadcast_arrays(*columns), 1)


@dataclass(frozen=True)
class Targets:
    steps: np.ndarray
    """`[first slot, slots - 1]`: whether a span is a true step."""
    edges: np.ndarray
    """`[slots, 3]`: whether a slot is in a step, and how near it is to a start and to an end."""
    words: np.ndarray
    """`[words, 4]`: the same three of each word, and whether the sentence of a step nearby has it."""

    @classmethod
    def blank(cls, line: Timeline, longest: int) -> Self:
        return cls(
            np.zeros((line.slots, longest)), np.zeros((line.slots, 3)), np.zeros((len(line.words), WORD_TARGETS))
        )

    @classmethod
    def of(cls, video: Procedure, line: Timeline, longest: int) -> Self | None:
        steps = [step for step in video.steps if step.start is not None and step.end is not None]
        if not steps or not line.words:
            return None
        true = seconds = np.array([(step.start, step.end) for step in steps], float)
        times = line.times
        if not line.is_timed:
            cues = _cues(video)
            estimated = word_times(cues, np.array([len(words_of(cue.text)) for cue in cues]))
            true, times = line.duration * np.searchsorted(estimated, seconds) / len(estimated), estimated[line.read]
        inside = (seconds[:, :1] <= times) & (times < seconds[:, 1:])
        near = (seconds[:, :1] - _NEAR_SECONDS <= times) & (times < seconds[:, 1:] + _NEAR_SECONDS)
        starts, ends = (_closeness((times - edge[:, None]) / _EDGE_SECONDS).max(0) for edge in seconds.T)
        distinct, kind = np.unique(line.words, return_inverse=True)
        said = list(map(stem, distinct.tolist()))
        named = np.array([[word in own for word in said] for own in (set(stems(step.sentence)) for step in steps)])

        start, end = (true[true[:, 0] < true[:, 1]] / line.slot_seconds).T[..., None]
        first = np.arange(line.slots)
        spans, free = np.zeros((line.slots, longest)), 0
        for begun, ended in sorted(zip(start[:, 0], end[:, 0], strict=True)):
            at = max(round(begun), free)
            if at < min(ended, line.slots):
                free = min(max(round(ended), at + 1), at + longest, line.slots)
                spans[at, free - at - 1] = 1
        edges = [(start <= first + 0.5) & (first + 0.5 < end), _closeness(first - start), _closeness(first + 1 - end)]
        return cls(
            spans,
            np.stack([each.max(0, initial=0) for each in edges], 1),
            np.stack([inside.any(0), starts, ends, (near & named[:, kind]).any(0)], 1),
        )


def _cues(video: Procedure) -> list[Cue]:
    cues = video.aligned_cues if video.cues is None else video.cues
    return sorted((cue for cue in cues or () if words_of(cue.text)), key=lambda cue: cue.start)


def _closeness(distance: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * distance**2)
