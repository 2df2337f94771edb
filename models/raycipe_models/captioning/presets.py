"""Partial run configs, the same for SVPC and its baselines so that they can be compared."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "model": {},
        "optim": {
            "lr": 1e-4,
            "weight_decay": 0.01,
            "warmup": 0.1,
            "warmup_unit": "run",
            "decay": "linear",
            "clip_norm": 1.0,
            "ema_decay": 0.9999,
        },
        "train": {"batch_size": 16, "epochs": 50},
        "validation": {"metric": "cider", "patience": 11},
    },
    "small": {
        "model": {"width": 192, "heads": 4, "word_width": 128, "speech_mentions": True, "end_penalty": 1.0},
        "optim": {
            "lr": 5e-4,
            "weight_decay": 0.1,
            "warmup": 0.1,
            "warmup_unit": "run",
            "decay": "linear",
            "clip_norm": 1.0,
            "ema_decay": 0.99,
        },
        "train": {"batch_size": 16, "epochs": 12},
        "validation": {"metric": "cider", "patience": 6, "beam": 3},
    },
    "tiny": {
        "model": {"width": 32, "heads": 2, "word_width": 16, "min_word_count": 1},
        "optim": {
            "lr": 1e-3,
            "weight_decay": 0.01,
            "warmup": 5,
            "warmup_unit": "steps",
            "decay": "none",
            "clip_norm": 1.0,
            "ema_decay": 0.9,
        },
        "train": {"batch_size": 8, "epochs": 3},
        "validation": {"metric": "cider", "patience": 11},
    },
}
