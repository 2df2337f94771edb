import copy

import pytest

from raycipe.benchmarks.language_models import BareStep, narrated_recipes
from raycipe.training.config import RunConfig
from raycipe_models.corpus import Corpus, Counts
from tests.support.commands import run_json
from tests.support.tiny_language_models import tiny_base


@pytest.mark.parametrize("name", ["lm-captions", "lm-next-step"])
def test_the_bare_loop_has_our_loss(name):
    config = RunConfig.load(overrides={"preset": "tiny", "model": tiny_base(name) | {"dropout": 0}}, task=name)
    task = config.task_type.create(config.model, Corpus(Counts(), {}, []))
    batch = task.collate(narrated_recipes(3, seed=0))
    total, count = task.requires_grad_(False).validation_losses(batch)["token_nll"]
    bare = BareStep(copy.deepcopy(task.network).requires_grad_(), config.optim, "float32")
    assert float(bare(bare.prepare(batch))) == pytest.approx(total / count, rel=1e-4)


def test_the_command_times_both_loops(capsys):
    flags = ["--base", tiny_base("lm-captions")["base"], "--batch-size", 1, "--repeats", 1, "--device", "cpu"]
    (case,) = run_json(capsys, "benchmark", "--case", "lm-captions-train", *flags)["cases"]
    assert case["ratio"] == pytest.approx(case["speed"] / case["baseline_speed"])
    assert (case["baseline"], case["details"]["preset"]) == ("bare transformers loop", "small")
