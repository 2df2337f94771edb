"""Finding a video's steps: shots by change points, then neighbours joined for as long as they look alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import inf

import numpy as np

from raycipe.media.features import TimedFeatures
from raycipe.media.key_frames import KeyFrames
from raycipe_models.records import unit_rows

_WINDOW_ROWS = 600
"""The search for change points is quadratic where nothing changes, so it sees this many rows at a time."""
_SHOT_SECONDS = 1.0
_SHOT_PENALTY = 3.0
"""In units of a frame's noise."""
_LEAST_SCATTER = 0.01
"""Added to every scatter. A still picture has none, so any flicker would otherwise count as a change."""
_STEP_CONTRAST = 1.25


@dataclass(frozen=True)
class Span:
    start: float
    end: float
    confidence: float


@dataclass(frozen=True)
class _Stretch:
    first: int
    stop: int
    count: int
    """Of its own rows, without the cutaways inside it."""
    total: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, first: int, stop: int) -> "_Stretch":
        return cls(first, stop, stop - first, rows[first:stop].sum(0, np.float64))

    def __add__(self, later: "_Stretch") -> "_Stretch":
        return _Stretch(self.first, later.stop, self.count + later.count, self.total + later.total)

    @property
    def scatter(self) -> float:
        """The mean squared distance of its rows, which have length 1, from their mean."""
        return 1 - float(self.total @ self.total) / self.count**2

    def distance(self, other: "_Stretch") -> float:
        return float(np.square(self.total / self.count - other.total / other.count).sum())

    def contrast(self, other: "_Stretch") -> float:
        """How far apart the two are, against how much each varies within itself."""
        return self.distance(other) / ((self.scatter + other.scatter) / 2 + _LEAST_SCATTER)


def find_steps(
    features: TimedFeatures, cooking: np.ndarray, min_seconds: float, min_cooking: float, sensitivity: float = 1
) -> list[Span]:
    """`cooking` is each row's probability of showing cooking. Only a sole step is shorter than `min_seconds`.

    A step's confidence is its mean `cooking`, lowered by up to half as it looks more like a step that it touches.
    """
    rows, fps = unit_rows(features.rows), features.fps
    every_shot = _shots_of_keys(rows, features.keys) if features.keys else _shots(rows, fps)
    shots = [shot for shot in every_shot if cooking[shot.first : shot.stop].mean() >= min_cooking]

    def times(stretch: _Stretch) -> tuple[float, float]:
        return stretch.first / fps, features.duration if stretch.stop == len(rows) else stretch.stop / fps

    def is_short(stretch: _Stretch) -> bool:
        start, end = times(stretch)
        return end - start < min_seconds - 1e-6

    def contrast(earlier: _Stretch, later: _Stretch) -> float:
        """1 at the threshold. A gap as long as a step is never bridged; a shorter one is a cutaway."""
        if later.first > earlier.stop and (later.first - earlier.stop) / fps >= min_seconds:
            return inf
        return earlier.contrast(later) * sensitivity / _STEP_CONTRAST

    def reluctance(earlier: _Stretch, later: _Stretch) -> float:
        """The pair with the least is joined next, if it is below 1. A short stretch must join a neighbour."""
        apart = contrast(earlier, later)
        if apart == inf or not (is_short(earlier) or is_short(later)):
            return apart
        # By Ward's cost, so that quick cuts join each other before a long step swallows them one by one.
        return -1 / (1 + earlier.distance(later) * earlier.count * later.count / (earlier.count + later.count))

    pairs = [reluctance(*pair) for pair in pairwise(shots)]
    while pairs and (least := min(pairs)) < 1:
        at = pairs.index(least)
        shots[at : at + 2] = [shots[at] + shots[at + 1]]
        del pairs[at]
        for index in range(max(at - 1, 0), min(at + 1, len(pairs))):
            pairs[index] = reluctance(shots[index], shots[index + 1])
    steps = [shot for shot in shots if not is_short(shot)] or sorted(shots, key=lambda shot: shot.count)[-1:]
    edges = [inf, *(contrast(*pair) for pair in pairwise(steps)), inf]
    return [
        Span(*times(step), float(cooking[step.first : step.stop].mean()) * (1 - 0.5 ** max(min(sides), 1)))
        for step, sides in zip(steps, pairwise(edges), strict=False)
    ]


def _shots(rows: np.ndarray, fps: float) -> Iterator[_Stretch]:
    for first, stop in pairwise([0, *_cuts(rows, max(1, round(_SHOT_SECONDS * fps))), len(rows)]):
        yield _Stretch.of(rows, first, stop)


def _shots_of_keys(rows: np.ndarray, keys: KeyFrames) -> Iterator[_Stretch]:
    """The cuts that the pixels showed, and between them the change points of the key frames."""
    own, edges = rows[keys.starts], [*keys.starts.tolist(), len(rows)]
    moves = np.square(np.diff(own, axis=0)).sum(1)[~keys.after_cut[1:]]
    noise = float(np.median(moves)) / 2 if len(moves) else 0.0
    for begin, end in pairwise([*np.flatnonzero(keys.after_cut), len(own)]):
        for first, stop in pairwise([begin, *(begin + cut for cut in _cuts(own[begin:end], 1, noise)), end]):
            yield _Stretch.of(rows, edges[first], edges[stop])


def _cuts(rows: np.ndarray, min_rows: int, known_noise: float | None = None) -> Iterator[int]:
    import ruptures  # slow to import

    first = 0
    while len(window := rows[first : first + _WINDOW_ROWS].astype(np.float64)) >= 2 * max(min_rows, 2):
        noise = np.median(np.square(np.diff(window, axis=0)).sum(1)) / 2 if known_noise is None else known_noise
        search = ruptures.KernelCPD("linear", min_size=min_rows).fit(window)
        cuts = [first + int(cut) for cut in search.predict(pen=_SHOT_PENALTY * (noise + _LEAST_SCATTER))[:-1]]
        if first + len(window) == len(rows):
            yield from cuts
            return
        # The last part is judged again with what follows it. A needless cut there is joined again later.
        resume = first + _WINDOW_ROWS * 3 // 4
        yield from (cut for cut in cuts if cut < resume)
        first = next((cut for cut in cuts if cut >= resume), resume)
        yield first
