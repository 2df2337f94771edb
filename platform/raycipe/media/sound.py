"""A video's sound, as Whisper takes it. This runs in the decoder's own process."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from math import inf

import av
import numpy as np
from av.container import InputContainer

from raycipe.media.container import check_length, open_container, origin
from raycipe.media.video import CHUNK_SECONDS, SAMPLE_RATE, BadVideo, Ending, Limits, SoundChunk

_CHUNK_SAMPLES = CHUNK_SECONDS * SAMPLE_RATE
_GAP_SECONDS = 0.5


def sample_sound(
    path: str, until: float | None, limits: Limits, reached: Callable[[float], None]
) -> Iterator[SoundChunk]:
    """A chunk ends when it is full, or where the timestamps jump."""
    with open_container(path, limits) as container:
        number, start, held = 0, 0.0, 0
        pieces = [np.zeros(0, np.float32)]
        for time, samples in _pieces(container):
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
        yield SoundChunk(number, start, np.concatenate(pieces), Ending(round(start + held / SAMPLE_RATE, 3)))


def _pieces(container: InputContainer) -> Iterator[tuple[float | None, np.ndarray]]:
    if not container.streams.audio:
        return
    stream = container.streams.audio[0]
    if stream.codec_context is None:
        raise BadVideo("its sound cannot be decoded: the codec is unknown. Convert it to AAC")
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    for packet in container.demux(stream):
        with suppress(av.InvalidDataError):  # the timestamps show the gap
            for frame in stream.decode(packet):
                for piece in resampler.resample(frame):
                    yield None if piece.time is None else piece.time - origin(container), piece.to_ndarray()[0]
