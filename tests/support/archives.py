"""Tiny models that read the weightless frame encoder, and what `infer` makes with them."""

import json

import numpy as np

from raycipe.inference.config import InferConfig
from raycipe.inference.infer import infer
from raycipe.storage.location import locate
from raycipe_models.records import Procedure, Step
from tests.support.datasets import make_dataset, sample_dataset
from tests.support.training import train_tiny

BRIEFLY = {"train.max_steps": 12}


def tiny_gepsan(store, name="gepsan"):
    """Trained on text alone. Give `infer` the encoder `hashing` with it."""
    return train_tiny(store, sample_dataset(store, 30), **BRIEFLY, register=name).model


def svpc_on_feature_files(store, width):
    generator = np.random.default_rng(0)
    videos = [
        Procedure(
            f"v{index}",
            [Step("stir the eggs", start=0, end=1, streams={"video": generator.normal(size=(2, width))})],
            ["eggs"],
            split="train" if index < 8 else "val",
        )
        for index in range(10)
    ]
    return train_tiny(store, make_dataset(store, videos, "files"), "svpc", **BRIEFLY, register="files").model


def run_infer(store, videos, out, *models, **options):
    options = {"encoder": "hashing", "workers": 0, "models": models or ["gepsan@latest"]} | options
    return infer(InferConfig(videos=videos, out=out, **options), store)


def records(out):
    """By name. No video may be there twice."""
    files = [info.location for info in (locate(out) / "results").files()]
    found = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    assert len({record["path"] for record in found}) == len(found)
    return {record["name"]: record for record in found}


def spans(record):
    return [(step["start"], step["end"]) for step in record["steps"]]
