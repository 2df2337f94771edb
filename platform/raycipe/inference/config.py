"""What `infer` is asked to do."""

from os import PathLike, fspath
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from raycipe.media.video import Limits
from raycipe_models.settings import Settings

Export = Literal["parquet", "vtt", "markdown", "youcook2", "jsonld", "subtitles"]
Kind = Literal["videos", "features", "transcripts"]
Steer = Literal["none", "step", "video"]


class InferConfig(Settings):
    videos: str | None = None
    """A folder or S3 prefix, a manifest, or one file."""
    features: str | None = None
    """The same, of feature files, in place of `videos`."""
    transcripts: str | None = None
    """The same, of subtitle files that have no videos."""
    out: str
    models: tuple[str, ...] = ()
    """At most one each of a step finder, a captioner and a next-step model."""
    prompt: str | None = None
    """For a captioner given as `hf:NAME`."""
    exports: tuple[Export, ...] = ()
    limit: int | None = Field(default=None, ge=1)
    dry_run: bool = False
    overwrite: bool = False
    """Replace results that other models or settings made."""

    fps: float | None = Field(default=None, gt=0, le=60)
    """Default: the rate that the model was trained at, else 2."""
    key_frames: bool | None = None
    """Whether only a few frames of each shot are encoded. Default: as in `out`, else unless a model needs them all."""
    encoder: str | None = None
    """The frame encoder, for models that were trained without one."""
    whisper: bool | str | None = None
    """Whether, or with which model, to transcribe videos without subtitles. Default: unless no model uses it."""
    chapters: bool | None = None
    """Whether yt-dlp's chapters are the steps where none are given. Default: as the results in `out`, else yes."""
    subtitle_tracks: bool | None = None
    """Whether subtitles inside a video are read. Default: as the results in `out`, else yes."""
    steer: Steer | None = None
    """Which guessed ingredients a caption is written from: none, the step's, or the whole video's."""
    min_step: float = Field(default=3.0, gt=0)
    sensitivity: float = Field(default=1.0, gt=0)
    min_cooking: float = Field(default=0.5, ge=0, le=1)
    k: int = Field(default=3, ge=1, le=100)
    seed: int = 0

    max_seconds: float = Field(default=Limits.max_seconds, gt=0)
    max_side: int = Field(default=Limits.max_side, ge=16)
    stall_seconds: float = Field(default=Limits.stall_seconds, ge=1)
    max_failed: float = Field(default=0.5, ge=0, le=1)
    thumbnails: int = Field(default=200, ge=0)
    """How many videos get them."""
    cache: str | None = None
    """Default: `features/` in the store."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of a built-in frame encoder. Default: bfloat16 with GPUs, else the faster one on this machine."""
    workers: int | None = Field(default=None, ge=0)
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)

    @field_validator("videos", "features", "transcripts", "out", "cache", mode="before")
    @classmethod
    def _as_text(cls, place: Any) -> Any:
        return fspath(place) if isinstance(place, PathLike) else place

    @model_validator(mode="after")
    def _check_input(self) -> Self:
        if sum(map(bool, (self.videos, self.features, self.transcripts))) != 1:
            raise ValueError("give one of --videos, --features and --transcripts")
        if not self.out:
            raise ValueError("--out is empty: give a folder or an S3 prefix")
        return self

    @property
    def kind(self) -> Kind:
        return "videos" if self.videos else "features" if self.features else "transcripts"

    @property
    def source(self) -> str:
        return self.videos or self.features or self.transcripts or ""

    @property
    def limits(self) -> Limits:
        return Limits(self.max_seconds, self.max_side, self.stall_seconds)
