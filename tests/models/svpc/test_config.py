import pytest
import torch
from pydantic import ValidationError

from raycipe_models.schedules import Clock, OptimConfig
from tests.support.captioning import build, configured, table, videos


@pytest.mark.parametrize(
    ("model", "settings", "reason"),
    [
        ("v", {"streams": ["video", "text"]}, "very sentence to be written"),
        ("mart", {"streams": ["text"]}, "very sentence to be written"),
        ("v", {"streams": ["video", "video"]}, "listed twice"),
        ("v", {"streams": []}, "at least 1 item"),
        ("v", {"width": 30, "heads": 4}, "multiple of heads"),
        ("vivt", {"temperature": 0}, "greater than 0"),
        ("vivt", {"temperature_schedule": {"shape": "linear"}}, "cannot start at 0"),
    ],
)
def test_impossible_settings_are_refused(model, settings, reason):
    with pytest.raises(ValidationError, match=reason):
        configured(model, **settings)


@pytest.mark.parametrize("preset", ["paper", "small", "tiny"])
@pytest.mark.parametrize("model", ["vivt", "mart"])
def test_presets_are_valid(model, preset):
    kind, config = configured(model, preset)
    assert OptimConfig(**kind.presets[preset]["optim"]).clip_norm == 1
    assert config.speech_mentions == (preset == "small")
    assert set(kind.loss_settings) <= set(config.model_dump())


def test_lambda_and_temperature_follow_their_schedules():
    schedules = {
        "lambda_schedule": {"shape": "linear", "length": 2},
        "temperature_schedule": {"shape": "linear", "initial": 1.5, "length": 2},
    }
    task = build("vivt", dropout=0, **{"lambda": 0.8}, **schedules)
    halfway = Clock(step=10, steps_per_epoch=10, total_steps=100)
    assert task.annealed(halfway) == {"lambda": 0.4, "temperature": 1.0}
    assert task.loss_weights(halfway) == {"resimulated_materials": 0.4, "resimulated_actions": 0.4}

    def gradient(task):
        task.gumbel_noise = torch.zeros_like
        loss = task.losses(task.collate(table(videos())), halfway)["resimulated_materials"]
        return torch.autograd.grad(loss, task.head.words.bias)[0]

    assert torch.equal(gradient(task), gradient(build("vivt", dropout=0, temperature=1.0)))
    assert not torch.equal(gradient(task), gradient(build("vivt", dropout=0)))


def test_the_noise_is_standard_gumbel():
    noise = build("vivt").gumbel_noise(torch.empty(100_000))
    assert (noise.mean().item(), noise.std().item()) == pytest.approx((0.5772, 1.2825), abs=0.02)
