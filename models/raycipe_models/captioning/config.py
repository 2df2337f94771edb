from typing import Self

from pydantic import Field, field_validator, model_validator

from raycipe_models.settings import MAX_CUTOFF, MAX_LAYERS, MAX_WIDTH
from raycipe_models.task import Assets, ModelConfig


class CaptionerConfig(ModelConfig):
    """What SVPC and its baselines have in common. The defaults are the paper's."""

    streams: tuple[str, ...] = Field(default=("video",), min_length=1)
    """The streams to read. `text` is refused, because it encodes the sentence to be written."""
    width: int = Field(default=768, ge=2, le=MAX_WIDTH)
    """The width of every transformer stack."""
    heads: int = Field(default=12, ge=1)
    """The attention heads of every stack."""
    layers: int = Field(default=2, ge=1, le=MAX_LAYERS)
    """The layers of every stack."""
    word_width: int = Field(default=300, ge=2, le=MAX_WIDTH)
    """The width of word and action vectors."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """0 turns off all dropout."""
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    """Label smoothing in the caption loss."""
    min_word_count: int = Field(default=4, ge=1)
    """Rarer training words stay out of the vocabulary. Words are lower-cased."""
    max_words: int = Field(default=20, ge=1, le=MAX_CUTOFF)
    """Longer training sentences are cut. Generation stops after one token more."""
    max_frames: int = Field(default=98, ge=1, le=MAX_CUTOFF)
    """A step that has more rows than this in a stream is sampled evenly."""
    max_training_steps: int = Field(default=12, ge=1)
    """Training reads this many steps of a video. Generation reads them all."""
    shuffle_ingredients: bool = False
    """Permute each ingredient list, in training and evaluation, by the seed and the video's id. YouCook2's lists are
    mostly in order of use, which gives the steps away."""
    collapse_repeats: bool = True
    """Write "salt salt" as "salt"."""
    end_penalty: float = Field(default=0.0, ge=0)
    """Subtracted from the log-probability of ending a sentence. Without it, a briefly trained model writes captions
    that are too short."""
    speech_mentions: bool = False
    """Tell the model which ingredients and words each transcript has. Needs the `speech` stream."""
    text_as_clips: bool = False
    """Allow the `text` stream, to pretrain on written recipes. Scores on it mean nothing: it holds the answer."""
    standardize_features: bool = False
    """Standardise features with the training split's statistics. It is meant for the vectors of a CLIP-like encoder,
    which are all much alike."""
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
