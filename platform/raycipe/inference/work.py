"""What the stages know of a job, and what passes from one stage to the next."""

from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from raycipe.formats.results import Failure, Identity, OutputRecord, VideoResult
from raycipe.inference.archive import Video
from raycipe.inference.cache import Track
from raycipe.inference.config import InferConfig
from raycipe.inference.frame_classifier import FrameClassifier
from raycipe.media.video import FrameChunk, SoundChunk, SubtitleChunk
from raycipe.serving.bridge import Bridge
from raycipe.storage.location import Location
from raycipe.storage.store import Store
from raycipe_models.corpus import EncoderInfo


@dataclass(frozen=True)
class JobSetup:
    config: InferConfig
    store: Store
    cache: Location
    job: OutputRecord
    encoder: EncoderInfo | None
    width: int
    fps: float
    whisper: str | None
    """The model that hears the videos that have no subtitles."""
    bridge: Bridge | None = None
    classifier: FrameClassifier | None = None
    until: float | None = None
    """Seconds of each video, in a dry run."""


@dataclass(frozen=True)
class WorkItem:
    """A video to describe. What must be decoded is settled beforehand, so that a retried task does the same."""

    video: Video
    size: int
    fingerprint: str
    frames: Track | None
    """None for a feature file or a transcript."""
    sound: Track | None
    """None unless Whisper is to listen."""
    missing: tuple[Track, ...] = ()
    wants_thumbnails: bool = False
    identity: Identity | None = None
    stamps: tuple[str, ...] = ()
    """The video's key in the cache, followed by the key that earlier releases used."""
    subtitles: Track | None = None
    """Those inside the video; None unless they are looked for."""

    @property
    def path(self) -> str:
        return self.video.file.uri


class CacheState(Enum):
    MISSING = auto()
    PARTLY_ENCODED = auto()
    ENCODED = auto()


@dataclass(frozen=True)
class Described:
    result: VideoResult
    thumbnails: dict[int, bytes]
    share: float = 1
    """The share of the video that was looked at. It is below 1 only in a dry run."""
    vectors: np.ndarray | None = None
    """What each step shows, if that can be compared with words."""


@dataclass(frozen=True)
class Message:
    item: WorkItem
    content: CacheState | FrameChunk | SoundChunk | SubtitleChunk | Described | Failure
    frames: int = 0
    """How many were encoded for it."""
    spent: dict[str, float] = field(default_factory=dict)
    """Seconds by stage."""
    begun: float | None = None
    """When the first stage took it up."""
