"""Small videos, written with PyAV."""

from fractions import Fraction

import av
import numpy as np

CODECS = {".webm": "libvpx", ".avi": "mpeg4"}
FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm", ".avi": "avi"}


def scene(seed, width=64, height=48):
    """Coloured blocks, other ones for each seed."""
    blocks = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return blocks.repeat(height // 3, 0).repeat(width // 4, 1)


def scenes(*seconds, rate=10, first=0):
    """`(time, picture)` for scenes of these lengths."""
    ends = np.cumsum(seconds)
    for index in range(max(1, round(ends[-1] * rate))):
        yield index / rate, scene(first + int(np.searchsorted(ends, index / rate, "right")))


def write_video(path, frames=None, *, rate=10, start=0, rotation=0, sound=None, options=None):
    """`sound` is mono samples at 16 kHz. With `frames=[]` the file has nothing else."""
    frames = iter(scenes(2) if frames is None else frames)
    kind = path.suffix.lower()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w+b") as file, av.open(file, "w", FORMATS[kind], container_options=options or {}) as output:
        pending = next(frames, None)
        if pending is not None:
            video = output.add_stream(CODECS.get(kind, "libx264"), rate)
            video.height, video.width = pending[1].shape[:2]
            video.codec_context.time_base = Fraction(1, rate if kind == ".avi" else 1000)
            video.codec_context.thread_count = 1
            if rotation:
                video.set_display_rotation(rotation)
        if sound is not None:
            audio = output.add_stream("libopus" if kind == ".webm" else "aac", 16_000, layout="mono")
            frame = av.AudioFrame.from_ndarray(np.asarray(sound, np.float32)[None], "flt", "mono")
            frame.sample_rate, frame.pts, frame.time_base = 16_000, round(start * 16_000), Fraction(1, 16_000)
            output.mux([*audio.encode(frame), *audio.encode()])
        while pending is not None:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pending[1]), "rgb24")
            frame.time_base = video.codec_context.time_base
            frame.pts = round((start + pending[0]) / frame.time_base)
            output.mux(video.encode(frame))
            if (pending := next(frames, None)) is None:
                output.mux(video.encode())
    return path


def tone(seconds):
    return 0.3 * np.sin(np.arange(round(seconds * 16_000)) * 0.2)
