"""What to prepare, and how."""

from typing import Literal

from pydantic import Field

from raycipe.media.video import Limits
from raycipe.storage.configs import WAIT_MINUTES
from raycipe_models.settings import Settings

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class ReadOptions(Settings):
    split_sentences: bool | None = None
    """Make a step of each sentence of a direction. None: yes for written recipes, except Recipe1M+, and
    except with text features, whose rows belong to the directions as they stand."""
    min_steps: int = Field(default=2, ge=1)
    """Written recipes with fewer steps are dropped and counted."""
    val_share: float = Field(default=0.05, ge=0, lt=1)
    test_share: float = Field(default=0.05, ge=0, lt=1)
    """Shares of the records that come without a split."""
    split_by_name: bool = True
    """Records without a split take the one that their file or folder is named for."""
    columns: dict[str, str] = {}
    """Raycipe's name for a column -> the file's own, where that is not recognised."""


class PrepareConfig(ReadOptions):
    sources: tuple[str, ...] = ()
    """Files, folders or S3 prefixes, or `sample` or `sample:COUNT`. Empty: the synthetic sample."""
    name: str | None = None
    encoder: str | None = None
    """A Hugging Face name or folder, or `hashing`. None: `DEFAULT_ENCODER`, but `hashing` for the sample."""
    int8: bool | None = None
    """Run the sentence encoder in 8-bit integers. None: only `DEFAULT_ENCODER`, whose quality in them is measured."""
    frame_encoder: str | None = None
    """For pictures and video files. None: `encoder` if that sees pictures or is `hashing`, else SigLIP 2."""
    videos: str | None = None
    """Video files named by id. None: those that lie beside a table of steps."""
    fps: float | None = Field(default=None, gt=0, le=60)
    """Frames a second to take from video files (default 2)."""
    whisper: str | None = None
    """A Whisper model, by name or folder, for the speech of video files that have no subtitles."""
    max_seconds: float = Field(default=Limits.max_seconds, gt=0)
    max_side: int = Field(default=Limits.max_side, gt=0)
    """Longer or larger video files are dropped and counted."""
    skip_footage: bool = False
    """Read no pictures or video files, though a table of steps has them."""
    keep_pictures: bool = False
    """Also keep one small picture of each step, for an `hf:` model that sees."""
    features: str | None = None
    text_features: str | None = None
    """Files that map each id to `[steps, width]`, in place of the sentence encoder's `text` stream."""
    feature_space: str | None = Field(default=None, min_length=1)
    """A label for the features from files. Streams with the same label, in any dataset, count as aligned."""
    speech: str | None = None
    transcripts: str | None = None
    """The timed speech of whole videos. Without `speech`, it also gives each step its words."""
    durations: str | None = None
    """A file of `video,duration,frames`, which gives the time between the rows of YouCook2's features."""
    feature_fps: float | None = Field(default=None, gt=0)
    """Rows a second in per-frame feature files."""
    feature_rows: Literal["step", "frame"] | None = None
    """What one row of a feature file describes. None: a step, if every video has as many rows as steps."""
    skip_missing_features: bool = False
    """Drop and count the records that have no features, instead of stopping."""
    limit: int | None = Field(default=None, ge=1)
    """Keep the first so many usable records."""
    join_names: bool | None = None
    """Write ingredient names as one token (`olive_oil`). None: only for Recipe1M+."""
    shuffle_features: bool = False
    """Make a control: deal video features and speech out to the wrong steps."""
    shard_size: int | None = Field(default=None, ge=1)
    """Records a shard (default 512)."""
    workers: int | None = Field(default=None, ge=0)
    """Encoding actors (default: one a GPU, else one a core; none for a few shards that need no model).
    0 encodes in this process, without Ray."""
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)
    """None: one if the cluster has or can get any. An encoder without weights takes none."""
    wait_minutes: float | None = Field(default=WAIT_MINUTES, gt=0)
    """The longest wait for the first actor. None: no limit."""
