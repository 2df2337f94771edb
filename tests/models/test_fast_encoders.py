import pickle

import numpy as np
import pytest
import torch
from torch import nn

from raycipe_models.encoders import int8
from raycipe_models.encoders.loading import load_encoder, reload_encoder
from raycipe_models.encoders.pretrained import PretrainedEncoder
from tests.support.tiny_encoders import save_bert

SENTENCES = ["eggs", "whisk the eggs " * 300, "the eggs", "whisk eggs", ""]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    torch.manual_seed(0)
    save_bert(folder := tmp_path_factory.mktemp("bert"), num_hidden_layers=2, initializer_range=0.3)
    return str(folder)


@pytest.mark.parametrize("signs", ["equal", "random"])
def test_the_integer_kernel_is_exact_even_at_the_largest_products(monkeypatch, signs):
    torch.manual_seed(0)
    layer, inputs = nn.Linear(64, 5), torch.randn(7, 64)
    if signs == "equal":
        layer.weight.data.fill_(1), inputs.fill_(3)
    found = int8.Int8Linear(layer)(inputs)
    torch.testing.assert_close(found, layer(inputs), atol=0.03, rtol=0)
    monkeypatch.setattr(int8, "_HAS_KERNEL", False)
    torch.testing.assert_close(found, int8.Int8Linear(layer)(inputs))


def test_int8_stays_near_float32_in_any_batch_and_is_recorded(bert):
    exact, quick = PretrainedEncoder(bert, dtype=torch.float32), load_encoder(bert, int8=True)
    vectors = quick.encode(SENTENCES)
    assert 1e-4 < np.abs(vectors - exact.encode(SENTENCES)).max() < 0.03
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(quick)).encode(SENTENCES), vectors)
    again = reload_encoder(quick.info)
    np.testing.assert_allclose(np.concatenate([again.encode([each]) for each in SENTENCES]), vectors, atol=1e-5)
    assert again.info == quick.info != exact.info == quick.info.unquantized() == reload_encoder(exact.info).info


def test_a_static_table_sums_what_its_teacher_makes_of_each_token(bert):
    static, teacher = load_encoder(f"static:{bert}"), PretrainedEncoder(bert, dtype=torch.float32)
    summed = teacher.encode(["whisk", "eggs"]).sum(0)
    one, other, empty = reload_encoder(static.info).encode(["whisk eggs", "Eggs whisk", ""])
    np.testing.assert_allclose([one, other], [summed / np.linalg.norm(summed)] * 2, atol=1e-6)
    assert not empty.any()
    assert static.info.unquantized() != teacher.info
