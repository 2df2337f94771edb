from unittest import mock

from raycipe.data.options import PrepareConfig
from raycipe.data.prepare import prepare
from raycipe.data.readers.base import Source
from raycipe.data.sources import Sources


def sample_dataset(store, count=60, **options):
    """Synthetic recipes, prepared without Ray."""
    return prepare(PrepareConfig(sources=(f"sample:{count}",), workers=0, **options), store)


def make_dataset(folder, procedures, name="made", **options):
    """These very procedures, prepared without Ray with the hashing encoder. `folder` is the store."""
    with mock.patch.object(Sources, "_annotations", return_value=Source(iter(procedures))):
        return prepare(PrepareConfig(name=name, workers=0, **options), folder)
