import shutil

import pytest

from raycipe.registry.exported import export_model
from raycipe.registry.registry import Registry
from tests.support.datasets import sample_dataset
from tests.support.training import train_tiny


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    """The dataset `d`, the runs `r1` and `r2`, their models `m:1` and `m:2`, and exports of these beside the store."""
    folder = tmp_path_factory.mktemp("original")
    dataset = sample_dataset(folder / "store", 30, name="d")
    for number in (1, 2):
        briefly = {"train.max_steps": 1, "validation.generate": False}
        train_tiny(folder / "store", dataset, name=f"r{number}", register="m", seed=number, **briefly)
        export_model(Registry(folder / "store"), f"m:{number}", str(folder / f"export{number}"))
    return folder


@pytest.fixture
def store(original, tmp_path, monkeypatch):
    """A copy, which is the default store. The working folder holds it and the exports."""
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAYCIPE_STORE", str(tmp_path / "store"))
    return tmp_path / "store"
