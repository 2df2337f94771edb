"""Every shipped config trains, at toy size and without Ray."""

import math

import pytest
import yaml

from raycipe.storage.configs import flatten
from raycipe.storage.store import open_store
from raycipe.sweeps.config import SweepConfig
from raycipe.sweeps.records import SweepFolder
from raycipe.sweeps.search import TrialQueue
from raycipe.sweeps.trial import TrialRunner, TrialSetting
from raycipe.training.placement import Placement
from tests.docs.manual import CONFIGS, file_name
from tests.support.commands import run_json
from tests.support.datasets import make_dataset, sample_dataset
from tests.support.talks import talks
from tests.support.tiny_language_models import tiny_base
from tests.support.training import train_tiny

SWEEPS = [file for file in CONFIGS if file.name.startswith("sweep")]
BRIEFLY = {"train.max_steps": 2, "train.batch_size": 4, "validation.limit": 2}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return sample_dataset(tmp_path_factory.mktemp("store"), 20)


@pytest.mark.parametrize("file", [file for file in CONFIGS if file not in SWEEPS], ids=file_name)
def test_a_run_trains(file, dataset, tmp_path, capsys):
    settings = flatten(yaml.safe_load(file.read_text()))
    task = settings.get("task", "gepsan")
    if task == "find-steps":
        dataset = make_dataset(tmp_path, list(talks(20)))
    command = "train" if "task" in settings else "pretrain"
    flags = ["--config", file, "--store", tmp_path, "--preset", "tiny", "--workers", 0, "--gpus-per-worker", 0]
    flags += ["--data", dataset.root, "--data.word_vectors", "null", *(f"--{k}={v}" for k, v in BRIEFLY.items())]
    if base := tiny_base(task):
        flags += ["--model.base", base["base"], "--model.frozen_layers", 1]
    if "meteor" in (metric := settings.get("validation.metric", "")):  # starting it takes Java many seconds
        flags += ["--validation.metric", metric.replace("meteor", "bleu4")]
    if file.name.startswith("finetune"):
        command = "finetune"
        flags += ["--model", train_tiny(tmp_path, dataset, task, **BRIEFLY).model]

    result = run_json(capsys, command, *flags)

    assert result["step"] == 2 and all(map(math.isfinite, result["metrics"].values()))


@pytest.mark.parametrize("file", SWEEPS, ids=file_name)
def test_a_sweeps_first_two_trials_train(file, dataset, tmp_path):
    """As a Tune actor runs them. tests/jobs has sweeps on Ray."""
    config = SweepConfig.load(str(file), {"preset": "tiny", "data": str(dataset.root), **BRIEFLY})
    store = open_store(tmp_path)
    folder = SweepFolder(store.folder("sweep", "s")).claim({})
    setting = TrialSetting(config, folder, dataset, store, Placement(workers=1, cpus=1, gpus=0, threads=1))
    queue = TrialQueue(config, folder, [], retry_failed=False, grows=True)

    for trial in queue.take(), queue.take():
        runner = TrialRunner(setting, trial)
        while (report := runner.advance()).status == "running":
            pass
        assert (report.status, report.steps) == ("complete", 2), report.message
