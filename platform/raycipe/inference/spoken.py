"""What a transcript tells without a model: whether there is much of it, where it pauses, and which foods it names."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from raycipe.media.scenes import Span
from raycipe_models.records import Cue
from raycipe_models.text.speech import stems

_FEW_WORDS = 12
_FEW_WORDS_PER_MINUTE = 15
"""A video with less speech than this counts as nearly silent. A presenter says ten times as many."""
_LONGEST_STRETCH = 40
_PAUSE_CONFIDENCE = 0.1


def has_words(cues: Sequence[Cue]) -> bool:
    return any(stems(cue.text) for cue in cues)


def is_little_speech(cues: Sequence[Cue], duration: float) -> bool:
    return sum(len(stems(cue.text)) for cue in cues) < max(_FEW_WORDS, _FEW_WORDS_PER_MINUTE * duration / 60)


def between_pauses(cues: Sequence[Cue], duration: float, min_seconds: float) -> list[Span]:
    """All the speech, cut at its longest pauses until no stretch is much longer than a usual step."""
    cues = sorted(cue for cue in cues if cue.start < duration)
    ends = list(accumulate((cue.end for cue in cues), max))
    spans, waiting = [], [(0, len(cues))] * bool(cues)
    while waiting:
        first, stop = waiting.pop()
        limit = cues[stop].start if stop < len(cues) else duration
        start, end = cues[first].start, min(max(ends[stop - 1], cues[first].start + min_seconds), limit)
        cuts = [at for at in range(first + 1, stop) if start + min_seconds <= cues[at].start <= end - min_seconds]
        cuts = [at for at in cuts if cues[at - 1].start < cues[at].start]
        if end - start <= _LONGEST_STRETCH or not cuts:
            spans.append(Span(start, end, _PAUSE_CONFIDENCE))
            continue
        cut = max(cuts, key=lambda at: (round(cues[at].start - ends[at - 1], 1), -abs(2 * at - first - stop)))
        waiting += [(cut, stop), (first, cut)]
    return spans


class Pantry:
    """Ingredients' names, to be recognised in the singular or the plural. Of two spellings, the first is kept."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {tuple(stems(name)): name for name in reversed(list(names))}
        self._longest = max(map(len, self._names), default=0)

    def named_in(self, text: str) -> list[str]:
        """In order of mention. The longest name wins, so that olive oil is no olive."""
        words, found, at = stems(text), [], 0
        while at < len(words):
            runs = (tuple(words[at : at + size]) for size in range(self._longest, 0, -1))
            if run := next((run for run in runs if run in self._names), ()):
                found.append(self._names[run])
            at += len(run) or 1
        return list(dict.fromkeys(found))

    def written_and_said(self, captions: Sequence[str], cues: Sequence[Cue]) -> list[list[str]]:
        """Each caption's. Cooks also name what they do not use, and a captioner invents what it has not heard.

        A name's words may be said in any order, because "the juice of two lemons" is lemon juice.
        """
        said = {word for cue in cues for word in stems(cue.text)}
        return [[name for name in self.named_in(caption) if said.issuperset(stems(name))] for caption in captions]
