from typing import Any

from pydantic import Field

from raycipe_models.settings import MAX_LAYERS, MAX_LENGTH, MAX_WIDTH
from raycipe_models.task import ModelConfig


class NextStepConfig(ModelConfig):
    """What GEPSAN and its baseline have in common."""

    streams: tuple[str, ...] = Field(default=("text",), min_length=1, max_length=1)

    width: int = Field(default=512, ge=1, le=MAX_WIDTH)
    word_width: int = Field(default=256, ge=1, le=MAX_WIDTH)
    decoder_width: int = Field(default=512, ge=1, le=MAX_WIDTH)
    decoder_layers: int = Field(default=3, ge=1, le=MAX_LAYERS)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    norm_momentum: float = Field(default=0.01, gt=0, le=1)
    condition_every_word: bool = False
    sampled_softmax: int | None = Field(default=None, ge=1)
    """Train against so many frequent words, the batch's own and a sample of the others. None: against all."""
    later_keys = ("sampled_softmax",)

    min_word_count: int = Field(default=10, ge=1)
    max_words: int = Field(default=30_167, ge=1)
    min_ingredient_count: int = Field(default=10, ge=1)
    max_ingredients: int = Field(default=3_769, ge=1)
    max_target_tokens: int = Field(default=100, ge=2)
    max_generated_words: int = Field(default=34, ge=1, le=MAX_LENGTH)


QUICK_FINETUNING: dict[str, Any] = {
    "optim": {"lr": 1e-3, "warmup": 0.05, "warmup_unit": "run"},
    "train": {"batch_size": 16, "epochs": 5},
}
