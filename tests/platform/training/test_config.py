import pytest

from raycipe.errors import UserError
from raycipe.serving.model import load
from raycipe.training.config import RunConfig
from raycipe.training.train import train
from raycipe_models.catalog import task_paths, task_type
from tests.support.datasets import sample_dataset


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    file = tmp_path / "run.yaml"
    file.write_bytes(b"\xef\xbb\xbfpreset: tiny\r\ndata: mine\r\nmodel: {alpha: 1, gamma: 2}\r\noptim.lr: 1e-3\r\n")
    config = RunConfig.load(str(file), {"model.gamma": "4", "name": "007"})
    assert (config.model.width, config.model.alpha, config.model.gamma) == (32, 1, 4)
    assert (config.optim.lr, config.data.source, config.name) == (0.001, "mine", "007")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.alpah": 1}, r"model\.alpah: unknown key; did you mean model\.alpha"),
        ({"train.epoch": 1}, r"did you mean train\.epochs"),
        ({"model.beta_schedule.shape": "wavy"}, "cosine"),
        ({"optim.lr": "nan", "seed": -1}, r"(?s)seed.*optim\.lr"),
        ({"model.heads": 7}, "multiple of heads"),
        ({"preset": "huge"}, "choose from: paper"),
        ({"validation.metric": "loss"}, "training losses never can"),
        ({"validation.beam": 3}, "no beam search"),
        ({"name": "../up"}, "cannot name a run"),
        ({"task": "svpc", "model.streams": "text"}, "the very sentence"),
    ],
)
def test_mistakes_are_explained(overrides, message):
    with pytest.raises(UserError, match=message):
        RunConfig.load(overrides=overrides)


@pytest.mark.parametrize("task", task_paths())
def test_every_preset_loads_and_survives_being_written_out(task):
    assert {"small", "tiny"} <= set(task_type(task).presets)
    for preset in task_type(task).presets:
        config = RunConfig.load(overrides={"preset": preset, "register": "mine"}, task=task)
        assert RunConfig.load(overrides=config.model_dump(mode="json")) == config


def test_gepsan_copies_by_default_and_a_run_begun_with_the_earlier_default_goes_on(tmp_path):
    dataset = sample_dataset(tmp_path, 10)
    values = {"data": str(dataset.root), "cluster.workers": 0, "name": "old", "validation.generate": False}
    default = RunConfig.load(overrides=values | {"train.max_steps": 2})
    small = RunConfig.load(overrides=values | {"train.max_steps": 1, "preset": "small"})
    assert (default.preset, default.model.copy_ingredients, small.model.copy_ingredients) == ("copying", True, False)
    train(small, tmp_path)
    resumed = train(default, tmp_path)
    assert resumed.step == 2 and not load(resumed.model, tmp_path).task.config.copy_ingredients
