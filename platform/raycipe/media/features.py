"""A video's frames as features, made in the same way for training and for inference."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from raycipe.media.decoder import Decoder
from raycipe.media.key_frames import KeyFrames
from raycipe.media.video import Ending, Sampling
from raycipe_models.corpus import EncoderInfo
from raycipe_models.pictures import PICTURE_SIDE, picture_row

if TYPE_CHECKING:
    from raycipe_models.encoders.frames import FrameEncoder

PICTURES = EncoderInfo(name="pixels", preprocessing={"frame_size": PICTURE_SIDE, "frame_fit": "stretch"})
_PICTURE_FPS = 2


@dataclass(frozen=True)
class TimedFeatures:
    rows: np.ndarray
    """`[frames, width]`. Row `k` stands for the time from `k / fps` to `(k + 1) / fps`."""
    fps: float
    duration: float
    unconverted_hdr: bool = False
    keys: KeyFrames | None = None
    """If only these were encoded, each row is a copy of its key frame's."""

    def span(self, start: float, end: float) -> slice:
        """The rows whose middle lies in that time, or else the nearest. None of them if it is outside the video."""
        if not max(start, 0) < min(end, self.duration):
            return slice(0, 0)
        first, stop = (min(max(ceil(time * self.fps - 0.5), 0), len(self.rows)) for time in (start, end))
        if first < stop:
            return slice(first, stop)
        nearest = min(floor((max(start, 0) + end) / 2 * self.fps), len(self.rows) - 1)
        return slice(nearest, nearest + 1)

    def step_rows(self, start: float, end: float) -> np.ndarray:
        return self.rows[self.span(start, end)]


def sampling_for(encoder: EncoderInfo, fps: float) -> Sampling:
    return Sampling(fps, int(encoder.preprocessing["frame_size"]), str(encoder.preprocessing["frame_fit"]))


def step_pictures(
    path: Path, decoder: Decoder, spans: Sequence[tuple[float, float]], until: float | None = None
) -> dict[int, np.ndarray]:
    """The frame in the middle of each span, as a row of the `picture` stream. A span outside the video has none."""
    rows, first = {}, 0
    for chunk in decoder.frames(path, sampling_for(PICTURES, _PICTURE_FPS), until):
        for step, (start, end) in enumerate(spans):
            middle = floor((start + end) / 2 * _PICTURE_FPS) - first
            if start < end and middle >= 0 and start * _PICTURE_FPS < first + len(chunk.pixels):
                rows[step] = picture_row(chunk.pixels[min(middle, len(chunk.pixels) - 1)])
        first += len(chunk.pixels)
    return rows


def video_features(path: Path, decoder: Decoder, encoder: "FrameEncoder", fps: float) -> TimedFeatures:
    rows, ending = [], Ending(0)
    for chunk in decoder.frames(path, sampling_for(encoder.info, fps)):
        rows.append(encoder.encode_frames(chunk.pixels))
        ending = chunk.ending or ending
    return TimedFeatures(np.concatenate(rows), fps, ending.duration, ending.unconverted_hdr)
