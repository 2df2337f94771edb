"""Datasets and models keep the precision of their sentence encoder."""

from unittest import mock

import numpy as np
import pytest
import torch

from raycipe.analysis.subject import Subject
from raycipe.data.preparation import prepare
from raycipe.errors import UserError
from raycipe.evaluation import generation
from raycipe.evaluation.evaluate import Generation, evaluate
from raycipe.evaluation.options import Scoring
from raycipe.serving.model import load
from raycipe_models.inherit import inherit
from raycipe_models.records import stream_rows
from tests.support.datasets import sample_dataset
from tests.support.tiny_encoders import save_bert
from tests.support.training import train_tiny


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    store = tmp_path_factory.mktemp("precision")
    torch.manual_seed(0)
    save_bert(bert := store / "bert", initializer_range=0.3)
    return store, {int8: sample_dataset(store, 20, encoder=str(bert), int8=int8) for int8 in (False, True)}


def text_of(records):
    return stream_rows(records, "text")[0]


def is_int8(dataset):
    return dataset.manifest.streams["text"].encoder.is_int8


@pytest.mark.parametrize("name", [None, "named"])
@pytest.mark.parametrize("damaged", ["shard", "manifest"])
def test_a_dataset_from_before_int8_was_the_default_is_repaired_as_it_was(made, tmp_path, monkeypatch, name, damaged):
    options = {"encoder": str(made[0] / "bert"), "name": name}
    earlier = sample_dataset(tmp_path, 20, **options)
    monkeypatch.setattr(prepare, "DEFAULT_ENCODER", options["encoder"])
    (earlier.pieces("train")[0].file if damaged == "shard" else earlier.root / "manifest.json").write_bytes(b"damaged")
    for again in sample_dataset(tmp_path, 20, **options), sample_dataset(tmp_path, 20, **options, int8=False):
        assert (again.name, again.manifest.fingerprint) == (earlier.name, earlier.manifest.fingerprint)
        assert not (again.damaged_files() or is_int8(again))


def test_new_work_with_the_default_encoder_is_in_int8(made, tmp_path, monkeypatch):
    monkeypatch.setattr(prepare, "DEFAULT_ENCODER", bert := str(made[0] / "bert"))
    new = sample_dataset(tmp_path, 20, encoder=bert, name="new")
    assert (is_int8(new), new.manifest.options["int8"]) == (True, True)
    assert sample_dataset(tmp_path, 20, encoder=bert, name="new", int8=True).manifest == new.manifest
    with pytest.raises(UserError, match=r"other options \(int8\)"):
        sample_dataset(tmp_path, 20, encoder=bert, name="new", int8=False)


def test_a_static_table_of_other_weights_makes_another_dataset(tmp_path):
    names = set()
    for _ in range(2):
        save_bert(tmp_path / "bert")
        names.add(sample_dataset(tmp_path, 20, encoder=f"static:{tmp_path}/bert").name)
    assert len(names) == 2


def test_an_encoder_that_cannot_be_quantized_is_refused(tmp_path):
    with pytest.raises(UserError, match="hashing is not one"):
        sample_dataset(tmp_path, 20, int8=True)


@pytest.mark.parametrize("int8", [False, True])
def test_a_model_reads_data_of_the_other_precision_in_its_own(made, int8):
    store, own, other = made[0], made[1][int8], made[1][not int8]
    ref = train_tiny(store, own, **{"train.max_steps": 1, "validation.generate": False}).model
    wanted, stored = (text_of(each.pieces("val")[0].read(["text"])) for each in (own, other))
    assert np.abs(wanted - stored).max() > 1e-4

    with mock.patch.object(generation, "predict_records", side_effect=generation.predict_records) as predict:
        quick = {"generation": Generation(workers=0, samples=0), "scoring": Scoring(meteor=False, resamples=0)}
        evaluate(ref, other.name, split="val", store=store, **quick)
    (analysed,) = Subject.open(ref, other.name, split="val", store=store).batches()
    for records in predict.call_args.args[1], analysed:
        np.testing.assert_allclose(text_of(records), wanted, atol=1e-5)

    parent = load(ref, store).task
    child = inherit(parent, parent.config, other.manifest.streams)[0].assets.streams["text"]
    assert (child.encoder.is_int8, child.mean) == (not int8, parent.assets.streams["text"].mean)
