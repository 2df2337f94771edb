"""All that the stages need to know about a job."""

from dataclasses import dataclass

from raycipe.inference.config import InferConfig
from raycipe.inference.lens import Lens
from raycipe.inference.results import Job
from raycipe.runtime.location import Location
from raycipe.runtime.store import Store
from raycipe.transfer.bridge import Bridge
from raycipe_models.corpus import EncoderInfo


@dataclass(frozen=True)
class Plan:
    config: InferConfig
    store: Store
    cache: Location
    job: Job
    encoder: EncoderInfo | None
    width: int
    fps: float
    whisper: str | None
    """The model that hears the videos that have no subtitles."""
    bridge: Bridge | None = None
    lens: Lens | None = None
    until: float | None = None
    """Seconds of each video, in a dry run."""
