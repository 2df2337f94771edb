"""A video's sound, as Whisper takes it. This runs in the decoder's own process."""

from collections.abc import Callable, Iterator
from itertools import chain, groupby
from math import inf

import av
import numpy as np
from av.container import InputContainer

from raycipe.media.container import open_container, origin, packets
from raycipe.media.video import (
    CHUNK_SECONDS,
    MOST_DAMAGED,
    SAMPLE_RATE,
    BadVideo,
    Ending,
    Limits,
    SoundChunk,
    check_length,
)

_CHUNK_SAMPLES = CHUNK_SECONDS * SAMPLE_RATE
_GAP_SECONDS = 0.5


def sample_sound(
    path: str, until: float | None, limits: Limits, reached: Callable[[float], None]
) -> Iterator[SoundChunk]:
    """A chunk ends when it is full, or where the timestamps jump."""
    with open_container(path, limits) as container:
        number, start, held = 0, 0.0, 0
        pieces = [np.zeros(0, np.float32)]
        track = _Track(container)
        for time, samples in track.pieces():
            expected = start + held / SAMPLE_RATE
            time = expected if time is None or abs(time - expected) < _GAP_SECONDS else max(time, expected)
            check_length(time, limits)
            reached(time)
            if time >= (until or inf):
                break
            if held and (time > expected or held + len(samples) > _CHUNK_SAMPLES):
                yield SoundChunk(number, start, np.concatenate(pieces))
                number, held, pieces = number + 1, 0, []
            start = start if held else time
            pieces.append(samples)
            held += len(samples)
        yield SoundChunk(number, start, np.concatenate(pieces), track.ending(start + held / SAMPLE_RATE))


class _Track:
    """The first sound stream that has a decoder."""

    def __init__(self, container: InputContainer) -> None:
        self.container = container
        self.packets = self.damaged = 0

    def pieces(self) -> Iterator[tuple[float | None, np.ndarray]]:
        # A broadcast goes from stereo to 5.1 and back, and a resampler takes only what it began with.
        for _, frames in groupby(self._frames(), lambda frame: (frame.format.name, frame.layout.name, frame.rate)):
            resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
            for frame in chain(frames, [None]):
                for piece in resampler.resample(frame):
                    yield None if piece.time is None else piece.time - origin(self.container), piece.to_ndarray()[0]

    def _frames(self) -> Iterator[av.AudioFrame]:
        if not (streams := self.container.streams.audio):
            return
        if (stream := next((each for each in streams if each.codec_context is not None), None)) is None:
            raise BadVideo("its sound cannot be decoded: the codec is unknown. Convert it to AAC")
        for packet in packets(self.container):
            if packet.stream.index == stream.index:
                self.packets += 1
                try:
                    yield from stream.decode(packet)
                except av.FFmpegError:  # the timestamps show the gap
                    self.damaged += 1

    def ending(self, duration: float) -> Ending:
        is_ruined = self.damaged > max(1, MOST_DAMAGED * self.packets)
        fault = f"{self.damaged} of its sound's {self.packets} packets cannot be decoded" if is_ruined else None
        return Ending(round(duration, 3), self.damaged, fault=fault)
