"""What `infer` writes."""

import json
from typing import Any, Literal

from pydantic import BaseModel

from raycipe.storage.documents import Document


class ModelUsed(BaseModel):
    ref: str
    """A version such as `gepsan:3`, or an exported folder. Never an alias."""
    task: str
    writes: list[Literal["steps", "caption", "next"]]
    sha256: str
    """The checksum of all its files together."""
    synthetic: bool


class StepResult(BaseModel):
    start: float
    end: float
    caption: str
    next: list[str]
    confidence: float
    """The confidence in its start and end."""
    transcript: str | None = None
    caption_confidence: float | None = None
    """None without a caption, and in early results."""
    ingredients: list[str] = []
    """Those that were guessed for this step."""


class _Line(Document):
    def to_bytes(self) -> bytes:
        """One line of ASCII, which can also hold a file name that is not UTF-8."""
        return json.dumps(self._stored(self.model_dump()), allow_nan=False).encode() + b"\n"


class Identity(BaseModel):
    """What stays the same wherever a video is moved or copied."""

    video: str
    """A digest of its size and of its start, middle and end."""
    inputs: str
    """A digest of the files beside it and of its manifest rows."""


class VideoResult(_Line):
    IF_CHANGED = "warn"  # and not made again, as a user may have corrected a caption
    REMEDY = "If it is wrong, delete it: `raycipe infer` makes it again"

    path: str
    name: str
    """Its path within the archive, or the manifest's id for it."""
    duration: float
    steps: list[StepResult]
    boundaries: Literal["given", "detected"]
    left_out: list[tuple[float, float]]
    """What lies between detected steps."""
    ingredients: list[str]
    ingredients_source: Literal["given", "guessed", "none"]
    speech: Literal["subtitles", "whisper", "none"]
    notes: list[str]
    models: list[ModelUsed]
    fingerprint: str
    """A digest of the video's files and the job's settings. The video counts as done while this stays the same."""
    identity: Identity | None = None
    """Early results have none."""
    detected_by: Literal["finder", "scenes", "pauses"] | None = None
    """None for given steps, and in early results."""


class Failure(_Line):
    path: str
    reason: str


class OutputRecord(Document):
    """What every result in one output folder was made with."""

    IF_CHANGED = "warn"
    REMEDY = "Restore it from a copy, or give another --out; cached features are used again"

    models: list[ModelUsed]
    settings: dict[str, Any]
    exports: list[str]
