import numpy as np
import pytest
import torch

from raycipe_models import cross_entropy
from raycipe_models.encoders.loading import load_encoder, reload_encoder
from raycipe_models.encoders.pretrained import PretrainedEncoder
from raycipe_models.errors import UserError
from raycipe_models.records import Procedure, Step, from_table, step_means, stream_rows, to_table
from raycipe_models.schedules import Clock, OptimConfig, Schedule
from raycipe_models.text.tokens import join_names, readable, tokenize
from tests.support.tiny_encoders import save_bert


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("constant", [2, 2, 2, 2, 2, 2]),
        ("linear", [0, 0, 0.5, 1, 2, 2]),
        ("cosine", [0, 0, 1 - 0.5**0.5, 1, 2, 2]),
        ("cyclical", [0, 0, 1, 2, 0, 1]),
    ],
)
def test_schedule_shapes(shape, expected):
    schedule = Schedule(shape=shape, start=1, start_unit="epochs", length=0.4, length_unit="run")
    assert [schedule.value(2, Clock(step, 10, 100)) for step in (0, 10, 20, 30, 50, 60)] == pytest.approx(expected)
    assert schedule.value(2, Clock(schedule.settles_at(Clock(0, 10, 100)), 10, 100)) == pytest.approx(2)


def test_learning_rate_warms_up_then_decays():
    optim = OptimConfig(lr=1, warmup=0.1, warmup_unit="run", decay="linear")
    assert [optim.lr_at(Clock(step, 10, 100)) for step in (0, 5, 10, 55, 100)] == pytest.approx([0, 0.5, 1, 0.5, 0])


def test_chunked_cross_entropy_equals_the_plain_one(monkeypatch):
    monkeypatch.setattr(cross_entropy, "_CHUNK_LOGITS", {})
    torch.manual_seed(0)
    layer, targets = torch.nn.Linear(6, 11).double(), torch.randint(11, (600,))
    hidden = torch.randn(600, 6, dtype=torch.float64, requires_grad=True)
    inputs = (hidden, *layer.parameters())
    ours = 0.3 * cross_entropy.summed_cross_entropy(hidden, layer, targets)
    plain = 0.3 * torch.nn.functional.cross_entropy(layer(hidden), targets, reduction="sum")
    torch.testing.assert_close((ours, *torch.autograd.grad(ours, inputs)), (plain, *torch.autograd.grad(plain, inputs)))


def test_records_survive_a_table_and_a_slice_of_it():
    rows = np.arange(12, dtype=np.float32).reshape(6, 2)
    first = Procedure("a", [Step("x", streams={"video": rows[:1]})])
    steps = [
        Step("y", ["y"], 1, 2, "hi", [0], ["cut"], {"video": rows[1:4]}),
        Step(),
        Step(streams={"video": rows[4:]}),
    ]
    records = to_table([first, Procedure("b", steps, ["egg"], "omelette", "val", 9.5)], {"video": 2}).slice(1)

    found, counts = stream_rows(records, "video")
    assert (found.tolist(), counts.tolist()) == (rows[1:].tolist(), [3, 0, 2])
    means, present = step_means(records, "video")
    assert (means[present].tolist(), present.tolist()) == ([[4, 5], [9, 10]], [True, False, True])
    assert to_table(from_table(records), {"video": 2}).equals(records)


def test_tokens_keep_case_and_read_back():
    sentence = "Don't add the Olive oil (about 2 tbsp), yet. Stir well."
    assert tokenize(sentence)[-4:] == [".", "Stir", "well", "."]
    assert readable(" ".join(tokenize(sentence))) == sentence
    names = ["olive oil", "extra virgin olive oil", "salt"]
    assert join_names(tokenize("Mix Olive oil, extra virgin olive oil"), names) == [
        "Mix",
        "olive_oil",
        ",",
        "extra_virgin_olive_oil",
    ]


def test_a_transformers_folder_encodes_alike_in_any_batch(tmp_path):
    save_bert(tmp_path)
    encoder = load_encoder(str(tmp_path))
    sentences = ["eggs", "whisk the eggs " * 300, "eggs", "the eggs"]
    exact = PretrainedEncoder(str(tmp_path), dtype=torch.float32)
    alone = np.concatenate([exact.encode([sentence]) for sentence in sentences])
    np.testing.assert_allclose(exact.encode(sentences), alone, atol=1e-6)
    for other in reload_encoder(encoder.info), PretrainedEncoder(str(tmp_path), dtype=torch.bfloat16):
        assert other.info == exact.info
        np.testing.assert_allclose(other.encode(sentences), alone, atol=0.03)
    np.testing.assert_allclose(np.linalg.norm(alone, axis=1), 1, atol=1e-6)

    save_bert(tmp_path)
    with pytest.raises(UserError, match="has changed"):
        reload_encoder(encoder.info)
