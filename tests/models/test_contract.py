"""What every model must do, at toy size."""

import copy

import pytest
import torch

from raycipe.data.corpus import corpus_of
from raycipe.data.sample.generator import sample_procedures
from raycipe.evaluation.generation import predict_records
from raycipe.registry.model_files import task_from_files, task_to_files
from raycipe.serving.model import load
from raycipe.training.group import Group
from raycipe.training.train import train
from raycipe.training.update import Updater
from raycipe_models.catalog import task_paths
from raycipe_models.schedules import Clock
from raycipe_models.task import Decoding
from tests.support.datasets import make_dataset, sample_dataset
from tests.support.gradients import gradients, on_workers
from tests.support.training import tiny_config

MODELS = {name: (name, {}) for name in task_paths() if name not in ("svpc", "find-steps")} | {
    f"svpc-{variant}": ("svpc", {"model.variant": variant}) for variant in ("v", "vi", "viv", "vivt")
}
MODELS["gepsan-copying"] = ("gepsan", {"model.copy_ingredients": True})
every_model = pytest.mark.parametrize("model", MODELS)


def config_of(model, dataset, **overrides):
    task, own = MODELS[model]
    return tiny_config(dataset, task, **own, **overrides)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return sample_dataset(tmp_path_factory.mktemp("store"), 20)


@pytest.fixture(scope="module")
def few_records(tmp_path_factory):
    """Three short recipes, as training and as validation data."""
    recipes = list(sample_procedures(3))
    for recipe in recipes:
        recipe.steps, recipe.split = recipe.steps[:2], "train"
    again = copy.deepcopy(recipes)
    for recipe in again:
        recipe.id, recipe.split = f"{recipe.id}-again", "val"
    return make_dataset(tmp_path_factory.mktemp("store"), recipes + again)


@every_model
def test_overfits_and_reloads_to_the_same_output(model, few_records, tmp_path):
    settings = {"train.epochs": 160, "validation.every_steps": 160, "model.dropout": 0, "train.precision": "float32"}
    task = load(train(config_of(model, few_records, **settings), tmp_path).model, tmp_path).task
    records = few_records.pieces("val")[0].read(task.config.streams)
    with torch.no_grad():
        written = task.generate(task.collate(records), Decoding())
    truth = [[" ".join(tokens).lower() for tokens in steps] for steps in records["tokens"].to_pylist()]
    assert [[step.sentence.lower() for step in steps] for steps in written] == truth

    reloaded = task_from_files(task_to_files(task), "a copy")
    assert task_to_files(reloaded) == task_to_files(task)
    assert predict_records(reloaded, records, Decoding()) == predict_records(task, records, Decoding())


@every_model
def test_resumes_exactly(model, dataset, tmp_path):
    config = config_of(model, dataset, **{"train.epochs": 2, "train.batch_size": 5, "validation.limit": 1})
    straight = train(config, tmp_path)
    paused = train(config.override({"name": "paused", "train.max_steps": 6}), tmp_path)
    resumed = train(config.override({"name": "paused"}), tmp_path)
    assert paused.step == 6 < resumed.step
    assert resumed.weights_sha256 == straight.weights_sha256 != paused.weights_sha256


def cases_of(models, dataset):
    return {model: (config_of(model, dataset, **{"model.dropout": 0}), 5) for model in models}


@pytest.fixture(scope="module")
def on_two_workers(dataset, tmp_path_factory):
    return on_workers(2, cases_of(MODELS, dataset), dataset, tmp_path_factory.mktemp("two"))


def assert_equal_to_one_worker(workers, name, case, dataset):
    config, rows = case
    expected = gradients(config.override({"train.accumulate": 1}), dataset, rows, Group())
    largest = max(float(gradient.abs().max()) for gradient in expected.values() if gradient.numel())
    for worker in workers:
        torch.testing.assert_close(worker[name], expected, rtol=1e-3, atol=1e-5 * largest)


@every_model
def test_two_workers_give_the_gradients_of_one(model, on_two_workers, dataset):
    assert_equal_to_one_worker(on_two_workers, model, cases_of([model], dataset)[model], dataset)


def test_three_workers_give_the_gradients_of_one(dataset, tmp_path):
    config = tiny_config(dataset, **{"model.dropout": 0})
    cases = {
        "uneven": (config, 7),
        "one worker without rows": (config, 2),
        "a single row": (config, 1),
        "accumulated unevenly": (config.override({"train.accumulate": 2}), 4),
    }
    workers = on_workers(3, cases, dataset, tmp_path)
    for name, case in cases.items():
        assert_equal_to_one_worker(workers, name, case, dataset)


def test_a_worker_without_rows_goes_along_though_the_first_weight_is_frozen(dataset):
    config = tiny_config(dataset)
    task = config.task_type.create(config.model, corpus_of(dataset))
    next(task.parameters()).requires_grad_(False)
    assert Updater(task, config.optim, Group()).backward(None, Clock(0, 1, 1), seed=0) == {}
