import pytest

from raycipe.storage.store import open_store
from tests.support.datasets import sample_dataset


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))


@pytest.fixture
def store(no_default_store):
    """The default one, with the dataset `mine`."""
    store = open_store()
    sample_dataset(store, 30, name="mine")
    return store
