"""Settings of the step finder."""

from typing import Any

from pydantic import Field, field_validator

from raycipe_models.settings import MAX_CUTOFF, MAX_LAYERS, MAX_LENGTH, MAX_WIDTH
from raycipe_models.task import Assets, ModelConfig


class FinderConfig(ModelConfig):
    streams: tuple[str, ...] = ()
    """This must stay empty, because features are stored by step and would give the steps away."""
    base: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence encoder that gives each word its vector, once, when training begins."""
    min_word_count: int = Field(default=3, ge=1)
    """Rarer words are read as unknown."""
    max_words: int = Field(default=20_000, ge=1, le=MAX_CUTOFF)
    """The largest size of the vocabulary."""
    word_width: int = Field(default=96, ge=1, le=MAX_WIDTH)
    """How many principal components of the word vectors are kept. They are not trained."""

    slots: int = Field(default=100, ge=4, le=MAX_LENGTH)
    """A video is cut into about this many slots of time. Steps start and end on their edges."""
    min_slot_seconds: float = Field(default=1.0, ge=0.1)
    """The shortest slot."""
    max_slot_seconds: float = Field(default=6.0, ge=0.1)
    """The longest slot. A long video gets more slots."""
    max_step_slots: int = Field(default=22, ge=1, le=MAX_LENGTH)
    """The longest step, in slots."""

    width: int = Field(default=56, ge=2, le=MAX_WIDTH)
    """The width of the layers over words and slots."""
    span_width: int = Field(default=12, ge=1, le=MAX_WIDTH)
    """The width of the layer that scores spans."""
    word_layers: int = Field(default=2, ge=0, le=8)
    """The number of convolutions over words."""
    slot_layers: int = Field(default=4, ge=0, le=MAX_LAYERS)
    """The number of convolutions over slots."""
    members: int = Field(default=1, ge=1, le=MAX_LAYERS)
    """How many networks are trained side by side. Their answers are averaged."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Dropout in the layers over slots."""
    cue_dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of subtitle lines that training leaves out, as speech recognisers do."""
    stretch: float = Field(default=0.25, ge=0, le=1)
    """Training makes a video's slots longer or shorter by up to about this share."""
    timed_copies: int = Field(default=3, ge=1, le=16)
    """How many variants of a video with timed words a training batch gets. Such videos are few, and teach the most."""
    untimed_weight: float = Field(default=0.5, ge=0)
    """The weight of a training video whose words have an order but no times."""
    edge_weight: float = Field(default=0.3, ge=0)
    """The weight of the loss that marks where steps start and end among the slots."""
    word_weight: float = Field(default=1.0, ge=0)
    """The weight of the same loss among the words."""

    step_cost: float = Field(default=0.2, ge=0, le=1)
    """The confidence that a step must exceed. A lower value gives more and shorter steps."""

    @field_validator("streams")
    @classmethod
    def _none(cls, streams: tuple[str, ...]) -> tuple[str, ...]:
        if streams:
            raise ValueError("a finder reads no stream: features are kept by step, and would give the steps away")
        return streams


class FinderAssets(Assets):
    words: list[str]


_OPTIM = {"lr": 3e-3, "warmup": 0.05, "warmup_unit": "run", "decay": "linear", "weight_decay": 0.1, "clip_norm": 1.0}
PRESETS: dict[str, dict[str, Any]] = {
    "small": {
        "model": {},
        "optim": _OPTIM,
        "train": {"batch_size": 6, "epochs": 7, "precision": "float32"},
        "validation": {"metric": "span_nll", "batch_size": 16},
    },
    "tiny": {
        "model": {
            "base": "hashing",
            "timed_copies": 1,
            "width": 24,
            "word_width": 16,
            "min_word_count": 1,
            "slots": 40,
            "slot_layers": 3,
        },
        "optim": _OPTIM | {"lr": 1e-2, "decay": "none", "warmup": 2, "warmup_unit": "steps"},
        "train": {"batch_size": 8, "epochs": 2, "precision": "float32"},
        "validation": {"metric": "segment_f1", "batch_size": 16},
    },
}
FINETUNING: dict[str, dict[str, Any]] = {"small": {"optim": {"lr": 1e-3}, "train": {"epochs": 4}}}
