import shutil
from contextlib import suppress

import pytest

from raycipe.data.sample.generator import sample_procedures
from raycipe.errors import Diverged
from raycipe.storage.store import open_store
from tests.support.browser import chromium
from tests.support.datasets import make_dataset
from tests.support.reporting import MARKUP
from tests.support.training import train_tiny


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    """Toy runs on a dataset that has markup wherever users' text goes."""
    store, recipes = open_store(tmp_path_factory.mktemp("store")), list(sample_procedures(60))
    for recipe in recipes:
        if recipe.split != "train":
            recipe.id += MARKUP
            recipe.ingredients.append(MARKUP)
            recipe.steps[0].sentence += MARKUP
        for step in recipe.steps:
            step.transcript = step.sentence
    dataset = make_dataset(store, recipes)
    brief = {"train.epochs": 2, "train.log_every": 1}
    for seed in 0, 1:
        train_tiny(store, dataset, name=f"seed-{seed}", register="gepsan", seed=seed, **brief)
    captioner = {"train.epochs": 16, "validation.every_steps": 96, "optim.lr": 5e-3, "model.streams": "speech"}
    train_tiny(store, dataset, "svpc", name="vivt", register="svpc", **captioner)
    with suppress(Diverged):
        train_tiny(store, dataset, name="diverged", **brief, **{"optim.lr": 1e9, "optim.clip_norm": None})
    return store


@pytest.fixture
def copy(store, tmp_path):
    """The store, moved, and without evaluations."""
    return open_store(shutil.copytree(store.root.uri, tmp_path / "copy", ignore=shutil.ignore_patterns("evaluations")))
