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


def test_only_the_default_encoder_is_quantized_unasked_and_a_repair_keeps_what_was(made, tmp_path, monkeypatch):
    bert = str(made[0] / "bert")
    earlier = sample_dataset(tmp_path, 20, encoder=bert)
    monkeypatch.setattr(prepare, "DEFAULT_ENCODER", bert)
    earlier.pieces("train")[0].file.write_bytes(b"damaged")
    repaired = sample_dataset(tmp_path, 20, encoder=bert)
    assert (repaired.manifest, repaired.damaged_files(), is_int8(repaired)) == (earlier.manifest, [], False)
    assert is_int8(sample_dataset(tmp_path, 20, encoder=bert, name="new"))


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
