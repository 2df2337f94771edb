import numpy as np
import pytest

from raycipe.data.resplit import resplit
from raycipe.data.sample.generator import sample_procedures
from raycipe.errors import UserError
from tests.support.datasets import make_dataset, records_of, sample_dataset


def test_new_splits_equal_a_fresh_preparation(tmp_path):
    parent = sample_dataset(tmp_path, 30, shard_size=7, feature_space="mine")
    records = list(sample_procedures(20))
    for index, record in enumerate(records):
        record.split = "test" if index % 3 else "train"
    splits = {record.id: record.split for record in records}
    made, fresh = resplit(parent, "fold", splits, tmp_path), make_dataset(tmp_path, records)
    assert {id_: record.split for id_, record in records_of(made).items()} == splits
    assert made.counts() == fresh.counts()
    for name, stream in made.manifest.streams.items():
        np.testing.assert_allclose(stream.std, fresh.manifest.streams[name].std)
        assert stream.encoder == parent.manifest.streams[name].encoder
    assert made.manifest.streams["video"].space == "mine"

    assert resplit(parent, "fold", splits, tmp_path) == made
    with pytest.raises(UserError, match="holds other records"):
        resplit(parent, "fold", {records[0].id: "val"}, tmp_path)
    with pytest.raises(UserError, match="lacks 1 of the 21"):
        resplit(parent, "other", splits | {"absent": "val"}, tmp_path)
