"""A video as the finder reads it, words in slots of time, and the targets that its true steps make."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, exp, log
from typing import Self

import numpy as np

from raycipe_models.finder.config import FinderConfig
from raycipe_models.records import Cue, Procedure, speaking_seconds
from raycipe_models.text.speech import spoken_words, stem, stems

THRESHOLDS = np.array([0.3, 0.5, 0.7, 0.9])
"""Of overlap with a true step. The finder tells how likely a span is to pass each."""
WORD_FEATURES, SLOT_FEATURES = 4, 8
_EDGE_SLOTS = 1.0
_NEAR_SECONDS = 6


@lru_cache(maxsize=1 << 17)
def words_of(text: str) -> tuple[str, ...]:
    """Some recognisers write numbers out, and some do not."""
    return tuple("two" if word.isdigit() else word for word in spoken_words(text, drop_filler=False))


def word_times(cues: Sequence[Cue], counts: np.ndarray) -> np.ndarray:
    """At a cook's pace from each cue's start. Its end is not used: recognisers stretch it over the pause after."""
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

    @classmethod
    def of(cls, video: Procedure, config: FinderConfig, chance: np.random.Generator | None) -> Self:
        """Only training has a `chance`."""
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
        if chance:
            slot *= exp(chance.uniform(-config.stretch, config.stretch))
            read &= np.repeat(chance.random(len(cues)) >= chance.uniform(0, 2 * config.cue_dropout), counts)
        kept = np.flatnonzero(read)
        return cls([words[i] for i in kept], times[kept], duration, ceil(duration / slot - 1e-9), is_timed, kept)

    @property
    def slot_seconds(self) -> float:
        return self.duration / self.slots

    @property
    def word_slots(self) -> np.ndarray:
        return (self.times / self.slot_seconds).astype(np.int64).clip(0, self.slots - 1)

    def word_features(self) -> np.ndarray:
        """Whether a word is new to the video, how common it is there, and the pauses around it."""
        _, first, kind, counts = np.unique(self.words, return_index=True, return_inverse=True, return_counts=True)
        pauses = np.log1p(np.diff([0, *self.times, self.duration]).clip(0)) * self.is_timed
        return np.stack([first[kind] == np.arange(len(kind)), np.log(counts[kind]) / 2, pauses[:-1], pauses[1:]], 1)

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
    overlaps: np.ndarray
    """`[first slot, slots - 1]`: each span's largest intersection over union with a true step."""
    edges: np.ndarray
    """`[slots, 3]`: whether a slot is in a step, and how near it is to a start and to an end."""
    words: np.ndarray
    """`[words, 2]`: whether a word is said in a step, and whether the sentence of a step nearby has it."""

    @classmethod
    def blank(cls, line: Timeline, longest: int) -> Self:
        return cls(np.zeros((line.slots, longest)), np.zeros((line.slots, 3)), np.zeros((len(line.words), 2)))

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
        distinct, kind = np.unique(line.words, return_inverse=True)
        said = list(map(stem, distinct.tolist()))
        named = np.array([[word in own for word in said] for own in (set(stems(step.sentence)) for step in steps)])

        start, end = (true[true[:, 0] < true[:, 1]] / line.slot_seconds).T[..., None]
        first = np.arange(line.slots)
        stop = first[:, None] + np.arange(1, longest + 1)
        shared = (np.minimum(stop, end[..., None]) - np.maximum(first, start)[..., None]).clip(0)
        overlaps = shared / (stop - first[:, None] + (end - start)[..., None] - shared)
        edges = [(start <= first + 0.5) & (first + 0.5 < end), _closeness(first - start), _closeness(first + 1 - end)]
        return cls(
            overlaps.max(0, initial=0),
            np.stack([each.max(0, initial=0) for each in edges], 1),
            np.stack([inside.any(0), (near & named[:, kind]).any(0)], 1),
        )


def _cues(video: Procedure) -> list[Cue]:
    cues = video.aligned_cues if video.cues is None else video.cues
    return sorted((cue for cue in cues or () if words_of(cue.text)), key=lambda cue: cue.start)


def _closeness(slots: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (slots / _EDGE_SLOTS) ** 2)


def best_spans(values: np.ndarray) -> list[tuple[int, int]]:
    """The spans of largest total value that do not overlap, from `[first slot, slots - 1]`, as `(first, stop)`."""
    slots, longest = values.shape
    totals, taken = np.zeros(slots + 1), np.zeros(slots + 1, int)
    for stop in range(1, slots + 1):
        lengths = np.arange(1, min(longest, stop) + 1)
        offers = np.append(totals[stop - 1], totals[stop - lengths] + values[stop - lengths, lengths - 1])
        totals[stop], taken[stop] = offers.max(), offers.argmax()
    spans, stop = [], slots
    while stop:
        if length := int(taken[stop]):
            spans.append((stop - length, stop))
        stop -= length or 1
    return spans[::-1]
