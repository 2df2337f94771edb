"""Choosing the few frames that stand for the others, from their pixels alone."""

from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

KEY_SECONDS = 3.0
"""The longest time that one frame stands for."""
_CUT = 0.2
"""The share of pixels that change colour. Half a second apart, a moving head camera seldom reaches it."""
_NEARBY, _ABOVE_NEARBY = 3, 2.0
"""In a quick pan every frame changes, so a cut must also stand out from the changes on either side."""
_COLOUR_BITS = 3
_PIXEL_STRIDE = 4


class KeyFrames(NamedTuple):
    """Runs of frames, end to end. Each is stood for by the frame in its middle."""

    lengths: np.ndarray
    after_cut: np.ndarray
    """Whether a run begins a shot."""

    @property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @property
    def middles(self) -> np.ndarray:
        return self.starts + self.lengths // 2


def key_frames(pixels: np.ndarray, fps: float, seconds: float = KEY_SECONDS) -> KeyFrames:
    """Cut where the colours jump, and divide each shot into equal runs of at most `seconds`."""
    changes = np.abs(np.diff(_histograms(pixels), axis=0)).sum(1) / 2
    nearby = np.median(sliding_window_view(np.pad(changes, _NEARBY), 1 + 2 * _NEARBY), axis=1) if len(changes) else 0
    cuts = 1 + np.flatnonzero(changes >= np.maximum(_CUT, _ABOVE_NEARBY * nearby))
    shots = [
        np.diff(np.linspace(first, stop, 1 + ceil((stop - first) / max(1, int(seconds * fps)))).round().astype(int))
        for first, stop in pairwise([0, *cuts, len(pixels)])
    ]
    return KeyFrames(np.concatenate(shots), np.concatenate([np.arange(len(runs)) == 0 for runs in shots]))


def _histograms(pixels: np.ndarray) -> np.ndarray:
    levels = pixels[:, ::_PIXEL_STRIDE, ::_PIXEL_STRIDE] >> (8 - _COLOUR_BITS)
    colours = levels.reshape(len(pixels), -1, 3) @ (1 << _COLOUR_BITS * np.arange(3))
    return np.stack([np.bincount(frame, minlength=1 << 3 * _COLOUR_BITS) for frame in colours]) / colours.shape[1]
