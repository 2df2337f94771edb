from typing import Self

from pydantic import Field, field_validator, model_validator

from raycipe_models.settings import MAX_CUTOFF, MAX_LAYERS, MAX_WIDTH
from raycipe_models.task import Assets, ModelConfig


class CaptionerConfig(ModelConfig):
    """What SVPC and its baselines have in common. The defaults are the paper's."""

    streams: tuple[str, ...] = Field(default=("video",), min_length=1)
    width: int = Field(default=768, ge=2, le=MAX_WIDTH)
    heads: int = Field(default=12, ge=1)
    layers: int = Field(default=2, ge=1, le=MAX_LAYERS)
    word_width: int = Field(default=300, ge=2, le=MAX_WIDTH)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    min_word_count: int = Field(default=4, ge=1)
    max_words: int = Field(default=20, ge=1, le=MAX_CUTOFF)
    max_frames: int = Field(default=98, ge=1, le=MAX_CUTOFF)
    """Rows of one stream in one step. Longer clips are sampled evenly."""
    max_training_steps: int = Field(default=12, ge=1)
    """Training reads this many steps of a video. Generation reads them all."""
    shuffle_ingredients: bool = False
    collapse_repeats: bool = True
    end_penalty: float = Field(default=0.0, ge=0)
    """Taken off the log-probability of ending a sentence, in decoding."""
    speech_mentions: bool = False
    """Tell the model which ingredients and words each transcript has. Needs the `speech` stream."""
    text_as_clips: bool = False
    """Allow the `text` stream, to pretrain on written recipes. Scores on it mean nothing: it holds the answer."""
    standardize_features: bool = False
    """By the training split's statistics. Meant for a CLIP-like encoder's vectors, which are much alike."""
    later_keys = ("text_as_clips", "standardize_features")

    @field_validator("streams")
    @classmethod
    def _check_streams(cls, streams: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(streams)) < len(streams):
            raise ValueError("a stream is listed twice; name each once")
        return streams

    @model_validator(mode="after")
    def _check_text(self) -> Self:
        if "text" in self.streams and not self.text_as_clips:
            raise ValueError(
                "a captioner cannot read the 'text' stream, which encodes the very sentence to be written; "
                "use 'video' or 'speech', or set model.text_as_clips to pretrain on written recipes"
            )
        return self

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self

    @property
    def reads_transcripts(self) -> bool:
        return self.speech_mentions and "speech" in self.streams


class CaptionAssets(Assets):
    words: list[str]
    verbs: list[str] = Field(default_factory=list)
    """The simulator's actions; empty for a model without one."""
    ingredients: list[str] | None = None
    """The most frequent in training; None where that was not recorded."""
