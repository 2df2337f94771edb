import json

import pytest
import torch
from tensorboardX.proto.event_pb2 import Event

from raycipe.data.sample.generator import sample_procedures
from raycipe.errors import Diverged, Superseded, UserError
from raycipe.registry.registry import Registry
from raycipe.runs.checkpoints import Checkpoints
from raycipe.runs.recording import read_metrics
from raycipe.runs.run import Run
from raycipe.storage.store import open_store
from raycipe.training.average import WeightAverage
from raycipe.training.group import Group
from raycipe.training.loop import fit, read_directly
from raycipe.training.start import open_job
from raycipe.training.train import train
from raycipe_models.gepsan.task import Gepsan
from tests.support.datasets import make_dataset, sample_dataset
from tests.support.training import tiny_config


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    dataset = sample_dataset(tmp_path_factory.mktemp("data"), 40, shard_size=7)
    assert dataset.size("train") == 32
    return dataset


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path)


@pytest.fixture
def config(dataset):
    return tiny_config(dataset, name="run", **{"train.batch_size": 9, "train.log_every": 1})


def script_validation(monkeypatch, values):
    values = iter(values)
    monkeypatch.setattr("raycipe.training.validation.Validator.__call__", lambda self: {"prior_nll": next(values)})


def test_the_seed_decides_the_weights(config, store):
    a, b, c = (train(config.override({"name": None, "seed": seed}), store).weights_sha256 for seed in (0, 0, 1))
    assert a == b != c


def test_a_crash_loses_only_the_steps_since_the_checkpoint(config, dataset, store, monkeypatch):
    straight = train(config.override({"name": "straight"}), store)
    losses = Gepsan.losses
    with monkeypatch.context() as patch:
        patch.setattr(
            Gepsan, "losses", lambda self, batch, clock, c: losses(self, batch, clock, c) if clock.step < 7 else 1 / 0
        )
        with pytest.raises(ZeroDivisionError):
            train(config.override({"checkpoint.every_steps": 3}), store)
    assert Run.named("run", store).status().state == "failed"

    rows = []
    fit(
        open_job(config, dataset, store),
        Group(),
        1,
        lambda *plan: (rows.append(len(t)) or t for t in read_directly(*plan)),
    )
    assert sum(rows) == 3 * 32 - (32 + 2 * 9)
    assert train(config, store).weights_sha256 == straight.weights_sha256
    assert [line["step"] for line in read_metrics(Run.named("run", store)) if line["kind"] == "train"] == [
        *range(1, 13)
    ]


def test_a_finished_run_registers_once(config, store):
    assert train(config, store) == train(config, store)
    assert Registry(store).numbers("gepsan-demo") == [1]


def test_more_epochs_extend_a_run_unless_a_schedule_depends_on_them(config, store):
    train(config.override({"train.epochs": 1}), store)
    assert train(config, store).weights_sha256 == train(config.override({"name": "whole"}), store).weights_sha256
    decaying = config.override({"name": "decaying", "optim.decay": "linear", "train.max_steps": 1})
    train(decaying, store)
    with pytest.raises(UserError, match=r"train\.epochs was 3, now 4"):
        train(decaying.override({"train.epochs": 4}), store)


def test_resuming_with_other_settings_or_data_names_the_difference(config, store):
    train(config.override({"train.max_steps": 1}), store)
    with pytest.raises(UserError, match=r"model\.alpha was 10\.0, now 1\.0"):
        train(config.override({"model.alpha": 1}), store)
    with pytest.raises(UserError, match=r"the data was synthetic-sample-.*, now other"):
        train(config.override({"data": sample_dataset(store, 30, name="other").name}), store)


def test_stops_early_and_keeps_the_last_and_the_best(config, store, monkeypatch):
    script_validation(monkeypatch, [5, 3, 4, 2, 6, 7])
    result = train(config.override({"train.epochs": 20, "validation.patience": 2, "checkpoint.keep_best": 2}), store)
    assert (result.state, result.step, result.best_step) == ("stopped_early", 24, 16)
    checkpoints = Checkpoints(Run.named("run", store))
    assert [checkpoints.get(name).step for name in checkpoints.names()] == [8, 16, 24]
    best = checkpoints.read(checkpoints.get(checkpoints.names()[1]), "model")
    assert Registry(store).files(Registry(store).resolve(result.model)) == best


def test_a_pause_does_not_count_against_patience(config, store, monkeypatch):
    script_validation(monkeypatch, [5, 9, 4, 3])
    patient = config.override({"validation.patience": 1})
    assert train(patient.override({"train.max_steps": 6}), store).state == "paused"
    assert train(patient, store).state == "finished"


def test_checkpoints_by_minutes(config, store, monkeypatch):
    steps, save = [], Checkpoints.save
    monkeypatch.setattr(
        Checkpoints, "save", lambda self, state, *files: steps.append(state.step) or save(self, state, *files)
    )
    train(config.override({"checkpoint.every_minutes": 1e-9, "train.max_steps": 3}), store)
    assert steps == [0, 1, 2, 3]


def test_an_oracle_metric_can_choose_the_checkpoint(config, store):
    result = train(config.override({"validation.metric": "oracle_bleu1"}), store)
    validations = Run.named("run", store).status().validations
    assert result.metrics["oracle_bleu1"] == max(validation.metrics["oracle_bleu1"] for validation in validations)
    assert "bleu1" in result.floors["random_training_sentence"]


def test_divergence_stops_the_run_and_registers_nothing(config, store):
    with pytest.raises(Diverged, match=r"diverged: .* by step"):
        train(config.override({"optim.lr": 1e30, "optim.clip_norm": None}), store)
    run = Run.named("run", store)
    assert (run.status().state, Checkpoints(run).latest().step, Registry(store).names()) == ("diverged", 0, [])


def test_a_newer_job_fences_out_the_older(config, dataset, store):
    older, newer = open_job(config, dataset, store), open_job(config, dataset, store)
    with pytest.raises(Superseded):
        fit(older, Group())
    fit(newer, Group())
    assert newer.run.status().state == "finished"


def test_an_unmarked_checkpoint_is_ignored(config, store):
    train(config.override({"train.max_steps": 2}), store)
    run = Run.named("run", store)
    (run.root / "checkpoints/attempt-0001-step-000000009/model/weights.safetensors").write_bytes(b"half")
    assert Checkpoints(run).latest().step == 2


@pytest.mark.parametrize("count", [1, 2])
def test_trains_on_next_to_nothing(count, store):
    recipes = list(sample_procedures(count))
    for recipe in recipes:
        recipe.split, recipe.ingredients = "train", []
    result = train(tiny_config(make_dataset(store, recipes)), store)
    assert (result.step, result.metrics, result.model) == (3, {}, "gepsan-demo:1")


def test_tensorboard_holds_what_the_json_lines_hold(config, store):
    train(config, store)
    run = Run.named("run", store)
    (file,) = (run.root / "tensorboard").files()
    data, scalars = file.location.read_bytes(), {}
    while data:  # a record is a length, its checksum, the event and its checksum
        size = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        scalars |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    last_train, last_validation = read_metrics(run)[-2:]
    assert scalars["train/loss/kl", 12] == pytest.approx(last_train["loss/kl"])
    assert scalars["train/beta", 12] == pytest.approx(config.model.beta)
    assert scalars["validation/prior_nll", 12] == pytest.approx(last_validation["prior_nll"])


def test_weight_average_follows_its_formula():
    model = torch.nn.Linear(1, 1, bias=False)
    model.weight.data.fill_(0)
    average, expected = WeightAverage(model, 0.2), 0
    for step, decay in enumerate([1 / 10, 2 / 11, 0.2]):
        model.weight.data += 1
        average.update(step)
        expected = decay * expected + (1 - decay) * (step + 1)
    with average.applied():
        assert model.weight.item() == pytest.approx(expected)
    assert model.weight.item() == 3


def test_mlflow_gets_each_metric_once(config, store, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    mlflow = pytest.importorskip("mlflow", reason="needs the mlflow extra")
    logged = config.override({"mlflow": f"sqlite:///{tmp_path}/mlflow.db"})
    train(logged.override({"train.max_steps": 5}), store)
    result = train(logged, store)

    client = mlflow.MlflowClient(logged.mlflow)
    (run,) = client.search_runs([client.get_experiment_by_name("raycipe-gepsan").experiment_id])
    assert (run.info.run_name, run.info.status, run.data.params["model.alpha"]) == ("run", "FINISHED", "10.0")
    assert run.data.tags["raycipe.model"] == result.model
    assert sorted(point.step for point in client.get_metric_history(run.info.run_id, "train/loss/kl")) == [
        *range(1, 13)
    ]


def orders_on_resuming(config, dataset, store, workers):
    units = []

    def read(some, streams):
        units.extend(some)
        return read_directly(some, streams)

    job = open_job(config.override({"cluster.workers": workers, "train.max_steps": 1}), dataset, store)
    fit(job, Group(), 1, read)
    return {unit.even_order if unit.even else "plain" for unit in units}


@pytest.mark.parametrize(("first", "wanted", "order"), [(2, True, "balanced"), (2, False, "plain"), (1, True, "plain")])
def test_the_order_of_the_data_is_settled_when_a_run_starts(config, dataset, store, first, wanted, order):
    open_job(config.override({"cluster.workers": first, "train.even_batches": wanted}), dataset, store)
    assert orders_on_resuming(config, dataset, store, 3 - first) == {order}


def test_a_run_stored_in_format_1_keeps_its_order(config, dataset, store):
    file = open_job(config.override({"cluster.workers": 2}), dataset, store).run.root / "run.json"
    record = json.loads(file.read_bytes()) | {"format_version": 1}
    del record["even_order"]
    file.write_bytes(json.dumps(record).encode())
    assert orders_on_resuming(config, dataset, store, 2) == {"stratified"}


def test_metrics_of_a_later_release_are_refused(store):
    run = Run.named("run", store)
    (run.root / "metrics.jsonl").write_bytes(b'{"format_version": 2, "step": 1}\n')
    with pytest.raises(UserError, match="upgrade Raycipe"):
        read_metrics(run)
