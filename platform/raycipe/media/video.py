"""What is asked of the decoder, and what it gives back."""

from dataclasses import dataclass, field

import numpy as np

from raycipe.errors import UserError

TRANSPORT_SUFFIXES = (".ts", ".mts", ".m2ts")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", *TRANSPORT_SUFFIXES)
DEFAULT_FPS = 2.0
CHUNK_FRAMES = 64
MOST_DAMAGED = 0.1
"""The share of packets that may fail to decode. Players skip them too."""
SAMPLE_RATE = 16_000
CHUNK_SECONDS = 30
"""Of sound: what Whisper hears at a time."""


class BadVideo(UserError):
    """This one video cannot be used, and others still can. The message is the reason, without the path."""


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


@dataclass(frozen=True)
class Limits:
    max_seconds: float = 4 * 3600
    max_side: int = 4096
    """Pixels."""
    stall_seconds: float = 60
    """A decoder that gets no further for this long is taken to hang."""


@dataclass(frozen=True)
class Sampling:
    """Frame `k` is the one on screen at `(k + 0.5) / fps` seconds, upright and `size` pixels square."""

    fps: float
    size: int
    fit: str = "stretch"
    """Or `crop`, which keeps the middle."""


@dataclass(frozen=True)
class Ending:
    """What is known of a video once it is decoded."""

    duration: float
    damaged_packets: int = 0
    cut_from: float | None = None
    """The length that the file states, if decoding was asked to stop sooner."""
    unconverted_hdr: bool = False
    fault: str | None = None
    """Why some or all of the sound is missing."""


@dataclass(frozen=True)
class FrameChunk:
    number: int
    pixels: np.ndarray
    """`[frames, size, size, 3]` uint8 RGB. Never empty, and `CHUNK_FRAMES` long unless it is the last."""
    thumbnails: dict[int, bytes] = field(default_factory=dict)
    """Small JPEGs of some frames, by their index in the whole video."""
    ending: Ending | None = None
    """On the last chunk."""


@dataclass(frozen=True)
class SoundChunk:
    number: int
    start: float
    samples: np.ndarray
    """Mono float32 at `SAMPLE_RATE`. A video without sound has one chunk, which is empty."""
    ending: Ending | None = None


@dataclass(frozen=True)
class SubtitleChunk:
    """A whole subtitle track from inside a video file; empty if it has none."""

    events: list[tuple[float, float, str]]
    """Start, end and text, which may hold ASS markup."""
    ending: Ending
    number: int = 0


def check_length(seconds: float, limits: Limits) -> None:
    if seconds > limits.max_seconds:
        raise BadVideo(
            f"it lasts {seconds:,.0f} seconds or more, and the limit is {limits.max_seconds:,.0f}. "
            "Split it, or raise the limit (--max-seconds)"
        )
