"""What passes from one stage of the pipeline to the next."""

from dataclasses import dataclass, field
from enum import Enum, auto

from raycipe.inference.archive import Video
from raycipe.inference.cache import Track
from raycipe.inference.results import Failure, Identity, VideoResult
from raycipe.media.video import FrameChunk, SoundChunk


@dataclass(frozen=True)
class Order:
    """A video to describe. What must be decoded is settled beforehand, so that a retried task does the same."""

    video: Video
    size: int
    fingerprint: str
    frames: Track | None
    """None where the video is a feature file."""
    sound: Track | None
    """None unless Whisper is to listen."""
    missing: tuple[Track, ...] = ()
    wants_thumbnails: bool = False
    identity: Identity | None = None
    stamps: tuple[str, ...] = ()
    """The cache's name for the video, and then that of earlier releases."""

    @property
    def path(self) -> str:
        return self.video.file.uri


class Stand(Enum):
    ORDERED = auto()
    PARTLY_ENCODED = auto()
    ENCODED = auto()


@dataclass(frozen=True)
class Described:
    result: VideoResult
    thumbnails: dict[int, bytes]
    share: float = 1
    """Of the video that was looked at."""


@dataclass(frozen=True)
class Parcel:
    order: Order
    content: Stand | FrameChunk | SoundChunk | Described | Failure
    frames: int = 0
    """How many were encoded for it."""
    spent: dict[str, float] = field(default_factory=dict)
    """Seconds by stage."""
    begun: float | None = None
    """When the first stage took it up."""
