from typing import Any, ClassVar

from pydantic import Field

from raycipe_models.settings import MAX_LAYERS, MAX_LENGTH, MAX_WIDTH
from raycipe_models.task import ModelConfig


class NextStepConfig(ModelConfig):
    """What GEPSAN and its baseline have in common."""

    streams: tuple[str, ...] = Field(default=("text",), min_length=1, max_length=1)
    """The one stream to read. GEPSAN averages a step's rows and standardises the result."""

    width: int = Field(default=512, ge=1, le=MAX_WIDTH)
    """The width of the network that runs over the steps."""
    word_width: int = Field(default=256, ge=1, le=MAX_WIDTH)
    """The width of the word embeddings."""
    decoder_width: int = Field(default=512, ge=1, le=MAX_WIDTH)
    """The width of the LSTM that writes sentences."""
    decoder_layers: int = Field(default=3, ge=1, le=MAX_LAYERS)
    """The layers of the LSTM that writes sentences."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Dropout in GEPSAN's transformer, or in the baseline's decoder."""
    norm_momentum: float = Field(default=0.01, gt=0, le=1)
    """The momentum of the ingredients' BatchNorm. Short runs need a higher one."""
    condition_every_word: bool = False
    """Give the conditioning vector to the LSTM at every word, instead of only at the first."""
    sampled_softmax: int | None = Field(default=None, ge=1)
    """Train against this many frequent words, the batch's own and a sample of the others. This is faster with a large
    vocabulary. If unset, the softmax covers all words."""
    later_keys: ClassVar[tuple[str, ...]] = ("sampled_softmax",)

    min_word_count: int = Field(default=10, ge=1)
    """Rarer training words stay out of the vocabulary. Letter case is kept."""
    max_words: int = Field(default=30_167, ge=1)
    """The largest vocabulary."""
    min_ingredient_count: int = Field(default=10, ge=1)
    """Rarer ingredients stay out of the ingredient vocabulary."""
    max_ingredients: int = Field(default=3_769, ge=1)
    """The largest ingredient vocabulary."""
    max_target_tokens: int = Field(default=100, ge=2)
    """Longer training sentences are cut."""
    max_generated_words: int = Field(default=34, ge=1, le=MAX_LENGTH)
    """The longest sentence that the model writes."""


QUICK_FINETUNING: dict[str, Any] = {
    "optim": {"lr": 1e-3, "warmup": 0.05, "warmup_unit": "run"},
    "train": {"batch_size": 16, "epochs": 5},
}
