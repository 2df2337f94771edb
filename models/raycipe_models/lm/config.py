"""Settings of a tuned language model."""

from typing import Any

from pydantic import Field, field_validator

from raycipe_models.settings import MAX_BEAM, MAX_CUTOFF, MAX_LAYERS, MAX_LENGTH, Settings
from raycipe_models.task import Assets, ModelConfig


class Withheld(Settings):
    """How often training hides each input, so that the model can do without it."""

    ingredients: float = Field(default=0.4, ge=0, le=1)
    """The share of training examples that lack the ingredient list."""
    speech: float = Field(default=0.02, ge=0, le=1)
    """The share that lack the step's speech."""
    other_speech: float = Field(default=0.1, ge=0, le=1)
    """For a captioner, the share that lack the other steps' speech."""
    earlier_steps: float = Field(default=0.5, ge=0, le=1)
    """The share that lack the earlier steps' sentences."""
    features: float = Field(default=0.1, ge=0, le=1)
    """The share that lack the feature streams."""


class LanguageModelConfig(ModelConfig):
    base: str
    """A Hugging Face name, or a folder. Code that comes with a model is never run."""
    revision: str | None = None
    """The base model's commit, branch or tag."""
    streams: tuple[str, ...] = ()
    """The feature streams that are read."""
    feature_tokens: int = Field(default=4, ge=1, le=MAX_LENGTH)
    """A step's feature rows are averaged down to this many input tokens."""

    speech_words: int = Field(default=56, ge=0, le=MAX_CUTOFF)
    """The most words that are read from a step's speech. With 0, no speech is read."""
    drop_filler: bool = True
    """Leave out English filler words and amounts, which are over half of what cooks say."""
    earlier_steps: int = Field(default=1, ge=0, le=MAX_CUTOFF)
    """How many earlier sentences are read. In use, a captioner reads its own captions."""
    keep_list_order: bool = False
    """Read the ingredients in the order given."""
    max_tokens: int = Field(default=48, ge=1, le=MAX_LENGTH)
    """A longer sentence loses its end."""
    max_prompt_tokens: int = Field(default=768, ge=16, le=MAX_CUTOFF)
    """A longer prompt loses its middle."""
    withheld: Withheld = Withheld()

    lora_rank: int | None = Field(default=None, ge=1, le=4096)
    """Train only LoRA adapters of this rank, on every linear layer."""
    frozen_layers: int = Field(default=0, ge=0, le=MAX_LAYERS)
    """Leave this many of the lowest layers untrained. They are those of the encoder, if there is one."""
    frozen_embeddings: bool = False
    """Leave the embeddings and the output layer untrained."""
    gradient_checkpointing: bool = False
    """Recompute activations to save memory."""
    dropout: float | None = Field(default=None, ge=0, lt=1)
    """If it is unset, the base model's dropout is used."""

    beam: int = Field(default=1, ge=1, le=MAX_BEAM)
    """The width of the search, unless `evaluate --beam` gives one above 1."""
    token_bonus: float = 0.0
    """Added to each token's log-probability in the search: the likeliest sentences are shorter than people's."""
    no_repeat: int = Field(default=4, ge=0, le=MAX_LENGTH)
    """No run of this many tokens is written twice in a sentence. With 0, any run may repeat."""


class CaptionerConfig(LanguageModelConfig):
    base: str = "google/flan-t5-small"
    context_words: int = Field(default=4, ge=0, le=MAX_CUTOFF)
    """The words that are read on either side of a step. A quiet step gets up to three times as many."""
    main_foods: int = Field(default=4, ge=0, le=MAX_CUTOFF)
    """How many of the foods that the whole video names most often are read."""
    repeat_penalty: float = Field(default=0.0, ge=0)
    """Taken from a beam's sentence for each run of three words that an earlier caption of the video has."""
    guess_penalty: float = Field(default=0.0, ge=0)
    """Taken from a beam's sentence for each word that the model has not read, or writes a second time."""

    @field_validator("streams")
    @classmethod
    def _not_the_answer(cls, streams: tuple[str, ...]) -> tuple[str, ...]:
        if "text" in streams:
            raise ValueError("a captioner cannot read the `text` stream: it encodes the very sentence to be written")
        return streams


class ProposerWithheld(Withheld):
    ingredients: float = Field(default=0.1, ge=0, le=1)
    speech: float = Field(default=0.5, ge=0, le=1)
    earlier_steps: float = Field(default=0.0, ge=0, le=1)


class ProposerConfig(LanguageModelConfig):
    base: str = "HuggingFaceTB/SmolLM2-135M"
    earlier_steps: int = Field(default=32, ge=0, le=MAX_CUTOFF)
    withheld: ProposerWithheld = ProposerWithheld()


class LanguageModelAssets(Assets):
    revision: str | None
    """The base model's commit; None for a folder."""
    frozen_sha256: str | None = None
    """Of the weights that stay in that folder."""
    ingredients: list[str]
    """Those of the training data, the most frequent first."""


_OPTIM = {"warmup": 0.03, "warmup_unit": "run", "decay": "linear", "clip_norm": 1.0, "weight_decay": 0.0}
_VALIDATION = {"metric": "token_nll", "batch_size": 16}
PRESETS: dict[str, dict[str, Any]] = {
    "small": {
        "model": {"frozen_embeddings": True},
        "optim": _OPTIM | {"lr": 4e-4},
        "train": {"batch_size": 4, "epochs": 2},
        "validation": _VALIDATION,
    },
    "lora": {
        "model": {"lora_rank": 16, "gradient_checkpointing": True},
        "optim": _OPTIM | {"lr": 2e-4},
        "train": {"batch_size": 16, "accumulate": 4, "epochs": 3},
        "validation": _VALIDATION,
    },
    "tiny": {
        "model": {"max_tokens": 24, "no_repeat": 0},
        "optim": _OPTIM | {"lr": 5e-3, "decay": "none", "warmup": 2, "warmup_unit": "steps"},
        "train": {"batch_size": 8, "epochs": 2},
        "validation": _VALIDATION,
    },
}
FINETUNING: dict[str, dict[str, Any]] = {"small": {"optim": {"lr": 2e-4}}, "lora": {"optim": {"lr": 1e-4}}}
