import json
from unittest import mock

from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.prepare import prepare
from raycipe.data.preparation.sources import Sources
from raycipe.data.readers.base import Source
from raycipe.data.sample.generator import sample_procedures
from raycipe_models.records import SPLITS, from_table


def sample_dataset(store, count=60, **options):
    """Synthetic recipes, prepared without Ray."""
    return prepare(PrepareConfig(sources=(f"sample:{count}",), workers=0, **options), store)


def make_dataset(folder, procedures, name="made", **options):
    """These very procedures, prepared without Ray with the hashing encoder. `folder` is the store."""
    with mock.patch.object(Sources, "_annotations", return_value=Source(iter(procedures))):
        return prepare(PrepareConfig(name=name, workers=0, **options), folder)


def prepare_files(store, *sources, **options):
    """These files, prepared without Ray with the hashing encoders."""
    defaults = {"sources": tuple(map(str, sources)), "encoder": "hashing", "workers": 0}
    return prepare(PrepareConfig(**defaults | options), store)


def records_of(dataset):
    """All records by id, with all their streams."""
    tables = (piece.read(list(dataset.manifest.streams)) for split in SPLITS for piece in dataset.pieces(split))
    return {record.id: record for table in tables for record in from_table(table)}


def upload_recipes(folder, count):
    """Synthetic recipes as a user's own file. Returns the folder."""
    recipes = (
        {"id": r.id, "split": r.split, "ingredients": r.ingredients, "directions": [s.sentence for s in r.steps]}
        for r in sample_procedures(count)
    )
    (folder / "recipes.jsonl").write_bytes("\n".join(map(json.dumps, recipes)).encode())
    return folder
