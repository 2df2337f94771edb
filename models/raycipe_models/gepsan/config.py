from typing import Any, Self

from pydantic import Field, model_validator

from raycipe_models.next_step.config import QUICK_FINETUNING, NextStepConfig
from raycipe_models.schedules import Schedule
from raycipe_models.settings import MAX_LAYERS, MAX_WIDTH


class GepsanConfig(NextStepConfig):
    """The defaults are the paper's pretraining settings."""

    heads: int = Field(default=8, ge=1)
    layers: int = Field(default=6, ge=1, le=MAX_LAYERS)
    feedforward: int = Field(default=1024, ge=1, le=MAX_WIDTH)
    latent: int = Field(default=1024, ge=1, le=MAX_WIDTH)
    mlp_layers: int = Field(default=5, ge=2, le=MAX_LAYERS)
    projection_lr_scale: float = Field(default=1.0, ge=0)

    alpha: float = Field(default=3.0, ge=0)
    beta: float = Field(default=0.2, ge=0)
    gamma: float = Field(default=1.0, ge=0)
    pred_weight: float = Field(default=1.0, ge=0)
    beta_schedule: Schedule = Schedule()

    copy_ingredients: bool = False
    mention_weight: float = Field(default=0.3, ge=0)
    """Of the loss that teaches a copying model which listed words a step names."""
    hide_ingredients: float = Field(default=0.0, ge=0, le=1)
    """The share of training records whose list is hidden, so that the model also works without one."""
    decoder_dropout: float = Field(default=0.0, ge=0, lt=1)
    later_keys = (
        *NextStepConfig.later_keys,
        "copy_ingredients",
        "mention_weight",
        "hide_ingredients",
        "decoder_dropout",
    )

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads {self.heads}")
        return self


def _ramp(length: float, unit: str) -> dict[str, Any]:
    # At these presets' learning rates, the posterior's variance blows up under the paper's floor of 1e-5.
    return {"shape": "linear", "floor": 0.005, "length": length, "length_unit": unit}


# At a high learning rate the step vectors grow until they saturate the LSTM, which then ignores them. Slowed, they
# stay small, and it takes a larger alpha and a smaller beta than the paper's to keep the latent in use.
_QUICK_TO_LEARN = {"projection_lr_scale": 0.05, "condition_every_word": True, "alpha": 10.0, "beta": 0.08}

_TINY = {
    **_QUICK_TO_LEARN,
    "width": 32,
    "heads": 2,
    "layers": 1,
    "feedforward": 64,
    "latent": 8,
    "mlp_layers": 2,
    "word_width": 32,
    "decoder_width": 64,
    "decoder_layers": 1,
    "norm_momentum": 0.2,
    "min_word_count": 1,
    "min_ingredient_count": 1,
    "beta_schedule": _ramp(1, "epochs"),
}

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "model": {
            "beta_schedule": {"shape": "linear", "floor": 1e-5, "start": 1, "length": 100_000, "length_unit": "steps"}
        },
        "optim": {"lr": 1e-4},
        "train": {"batch_size": 50, "epochs": 50},
        "validation": {"metric": "prior_nll"},
    },
    "small": {
        "model": {
            **_QUICK_TO_LEARN,
            "width": 192,
            "heads": 4,
            "layers": 2,
            "feedforward": 384,
            "latent": 64,
            "mlp_layers": 3,
            "word_width": 128,
            "decoder_width": 256,
            "decoder_layers": 1,
            "norm_momentum": 0.1,
            "min_ingredient_count": 5,
            "beta_schedule": _ramp(0.2, "run"),
        },
        "optim": {"lr": 2e-3, "warmup": 0.03, "warmup_unit": "run", "decay": "linear", "clip_norm": 1.0},
        "train": {"batch_size": 32, "epochs": 4},
        "validation": {"metric": "prior_nll"},
    },
    "demo": {
        "model": _TINY
        | {"width": 64, "layers": 2, "feedforward": 128, "latent": 16, "mlp_layers": 3, "decoder_width": 96}
        | {"dropout": 0.0, "beta_schedule": _ramp(0.5, "run")},
        "optim": {"lr": 6e-3, "warmup": 0.05, "warmup_unit": "run", "decay": "linear", "clip_norm": 1.0},
        "data": {"limit": 4000},
        "train": {"batch_size": 32, "epochs": 4},
        "validation": {"metric": "prior_nll", "limit": 100},
    },
    "tiny": {
        "model": _TINY,
        "optim": {"lr": 1e-2, "warmup": 3, "warmup_unit": "steps", "clip_norm": 1.0},
        "train": {"batch_size": 16, "epochs": 3},
        "validation": {"metric": "prior_nll"},
    },
}
PRESETS["copying"] = PRESETS["small"] | {
    "model": PRESETS["small"]["model"] | {"copy_ingredients": True, "hide_ingredients": 0.1, "min_word_count": 3},
    "train": {"batch_size": 16, "epochs": 8, "feature_noise": 0.3},
}


FINETUNING: dict[str, dict[str, Any]] = {
    "paper": {
        "model": {
            "alpha": 1.0,
            "beta": 0.1,
            "gamma": 1.0,
            "beta_schedule": {"shape": "linear", "floor": 1e-5, "start": 0, "length": 10, "length_unit": "steps"},
        },
        "train": {"epochs": 10},
    },
    **dict.fromkeys(
        ("copying", "small", "demo"), QUICK_FINETUNING | {"model": {"beta_schedule": {"shape": "constant"}}}
    ),
}
