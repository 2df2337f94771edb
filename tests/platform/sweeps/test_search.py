"""Sweeps without Ray: the config, the search and the bookkeeping."""

import math
from types import SimpleNamespace

import optuna
import pytest
import yaml

from raycipe.errors import UserError
from raycipe.runs.run import Run
from raycipe.storage.store import open_store
from raycipe.sweeps.config import SweepConfig
from raycipe.sweeps.records import FULL, SweepFolder, Trial, best_first
from raycipe.sweeps.search import TrialQueue
from raycipe.sweeps.study import as_sqlite, importances
from raycipe.sweeps.trial import Report, TrialRunner, TrialSetting, stops
from raycipe.sweeps.tune import scheduler_for
from raycipe.training.config import RunConfig
from raycipe.training.job import job_for
from raycipe.training.placement import Placement
from raycipe.training.train import train
from tests.support.datasets import sample_dataset
from tests.support.real_data import ROOT

CONFIGS = ROOT / "jobs/configs"


@pytest.fixture
def load(tmp_path):
    def from_yaml(space, base=None, **settings):
        values = {"base": {"preset": "tiny", **(base or {})}, "space": space, **settings}
        (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(values, sort_keys=False))
        return SweepConfig.load(str(tmp_path / "sweep.yaml"))

    return from_yaml


@pytest.fixture
def folder(tmp_path):
    return SweepFolder(open_store(tmp_path).folder("sweep", "s")).claim({})


def reopened(config, folder, retry_failed=False):
    return TrialQueue(config, folder, folder.trials(), retry_failed=retry_failed, grows=True)


def search(config, folder, objective=lambda params: 1.0):
    queue = reopened(config, folder)
    while trial := queue.take():
        queue.record(trial, Report("complete", value=objective(trial.params), steps=1), is_last=True)
    return folder.trials()


@pytest.mark.parametrize("file", sorted(CONFIGS.glob("*.yaml")), ids=lambda file: file.name)
def test_shipped_configs_load(file):
    kind = SweepConfig if file.name.startswith("sweep") else RunConfig
    assert kind.load(str(file)).fixed_settings()


@pytest.mark.parametrize(
    ("file", "papers"),
    [
        (None, {"alpha": 3, "beta": 0.2, "gamma": 1, "beta_schedule.shape": "linear"}),
        ("sweep_gepsan.yaml", {"alpha": 3, "beta": 0.2, "gamma": 1, "beta_schedule.shape": "linear"}),
        ("sweep_svpc.yaml", {"lambda": 0.5, "temperature": 0.5, "temperature_schedule.shape": "constant"}),
        ("sweep_svpc_lambda.yaml", {"lambda": 0.5}),
    ],
)
def test_the_first_trial_has_the_papers_values(file, papers, folder):
    first = reopened(SweepConfig.load(file and str(CONFIGS / file)), folder).take()
    assert {key: first.params[f"model.{key}"] for key in papers} == papers


def test_the_ablation_grid_removes_one_loss_at_a_time(folder):
    trials = search(SweepConfig.load(str(CONFIGS / "sweep_gepsan_ablations.yaml")), folder)
    removed = [[key for key, value in trial.params.items() if value == 0] for trial in trials]
    assert removed[0] == []
    assert sorted(removed[1:]) == [["model.alpha"], ["model.gamma"], ["model.pred_weight"]]


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        ({"model.beta": {"log": [0.01, 1]}}, {"metric": "loss/pred"}, "rewards a beta of zero"),
        ({"model.beta_schedule.length": {"uniform": [1, 2]}}, {"metric": "loss"}, "is a training loss"),
        ({"model.min_word_count": {"integer": [1, 9]}}, {}, "vocabulary shrinks"),
        ({"model.max_target_tokens": {"integer": [2, 9]}}, {}, "vocabulary shrinks"),
        ({"optim.lr": {"log": [0.1, 1]}}, {"metric": "val_loss"}, "there is no val_loss"),
        ({"train.batch_size": {"log": [8, 64]}}, {}, "valid integer"),
        ({"model.alpah": {"log": [1, 2]}}, {}, r"did you mean model\.alpha"),
        ({"model.alpha": {"uniform": [-1, 2]}}, {}, "greater than or equal to 0"),
        ({"model.alpha": {"log": [0, 2]}}, {}, "above 0"),
        ({"model.alpha": {"log": [1, 2], "when": {"model.beta": 1}}}, {}, "searched above it"),
        ({"model.alpha": {"log": [1, 2]}}, {"search": "grid"}, "continuous"),
        ({"model.alpha": {"log": [1, 2]}}, {"direction": "maximize"}, "worst model"),
        ({"validation.limit": {"integer": [1, 9]}}, {}, "all trials must share"),
    ],
)
def test_a_sweep_that_would_mislead_is_refused(load, space, settings, message):
    with pytest.raises(UserError, match=message):
        load(space, **settings)


def test_tpe_learns_across_an_extension_and_the_study_opens_in_optuna(load, folder, tmp_path):
    space = {"model.alpha": {"log": [0.01, 100]}, "model.gamma": {"uniform": [0, 2]}}

    def objective(params):
        return abs(math.log10(params["model.alpha"]) + 1)

    first = search(load(space, trials=10), folder, objective)
    trials = search(config := load(space, trials=30), folder, objective)
    assert trials[:10] == first
    assert trials[0].params == {"model.alpha": 3, "model.gamma": 1}
    assert len({str(trial.params) for trial in trials}) == 30
    assert sorted(trial.value for trial in trials[-10:])[5] < 0.5  # at random, the median is 1
    shares = importances(config, trials)
    assert shares["model.alpha"] > shares["model.gamma"]

    (tmp_path / "study.db").write_bytes(as_sqlite(config, "s", trials))
    study = optuna.load_study(study_name="s", storage=f"sqlite:///{tmp_path}/study.db")
    assert study.best_params == best_first(trials, maximizes=False)[0].params


@pytest.mark.parametrize("method", ["tpe", "grid"])
def test_a_small_conditional_space_is_used_up_without_repeats(load, folder, method):
    shape = "model.beta_schedule.shape"
    space = {
        shape: {"choice": ["constant", "linear"]},
        "model.beta_schedule.length": {"integer": [1, 3], "when": {shape: "linear"}},
    }
    trials = search(config := load(space, trials=9, search=method), folder)
    assert sorted(tuple(trial.params.values()) for trial in trials) == [
        ("constant",),
        *(("linear", n) for n in (1, 2, 3)),
    ]
    assert set(importances(config, trials)) <= set(space)


def test_unfinished_trials_come_first_and_failed_ones_on_request(load, folder):
    config = load({"model.alpha": {"log": [1, 9]}}, trials=5)
    queue = reopened(config, folder)
    pruned, diverged, failed, unfinished = (queue.take() for _ in range(4))
    queue.record(pruned, Report("running", 200, 1.0), is_last=True)
    queue.record(diverged, Report("running", 200, 0.1), is_last=False)
    queue.record(diverged, Report("diverged"), is_last=True)
    queue.record(failed, Report("failed"), is_last=True)
    queue.record(unfinished, Report("running", 200, 2.0), is_last=False)

    assert [(t.status, t.value) for t in folder.trials()] == [
        ("pruned", 1),
        ("diverged", None),
        ("failed", None),
        ("running", 2),
    ]
    assert [trial.id for trial in iter(reopened(config, folder).take, None)] == [3, 4]
    assert [trial.id for trial in iter(reopened(config, folder, retry_failed=True).take, None)] == [2, 3, 4]


def test_hours_count_over_all_attempts(load, folder):
    folder.save(
        Trial(id=0, params={"model.alpha": 3}, run="r", status="complete", reports={FULL: 1}, sweep_seconds=3700)
    )
    space = {"model.alpha": {"log": [1, 9]}}
    assert not reopened(load(space, hours=1), folder).has_work()
    assert reopened(load(space, hours=2), folder).has_work()


def test_asha_remembers_its_rungs_after_a_restart(load, folder):
    folder.save(Trial(id=0, params={"model.alpha": 3}, run="r", status="complete", reports={200: 2, 600: 1, FULL: 1}))
    decisions = []
    for value in 3.0, 1.5:
        scheduler = scheduler_for(reopened(load({"model.alpha": {"log": [1, 9]}}), folder))
        scheduler.on_trial_add(None, late := SimpleNamespace(trial_id="skipped the first rung", status="RUNNING"))
        scheduler.on_trial_result(None, late, {"progress": 600, "value": 0.2})
        scheduler.on_trial_complete(None, late, {"progress": FULL, "value": 0.1})
        scheduler.on_trial_add(None, trial := SimpleNamespace(trial_id="new", status="RUNNING"))
        decisions.append(scheduler.on_trial_result(None, trial, {"progress": 200, "value": value}))
    assert decisions == ["STOP", "CONTINUE"]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return sample_dataset(tmp_path_factory.mktemp("data"), 40)


@pytest.mark.parametrize(
    ("length", "asha", "expected"),
    [(0.1, {}, [200, 600, FULL]), (0.3, {}, [600, FULL]), (0.3, {"asha.respect_annealing": False}, [200, 600, FULL])],
)
def test_no_trial_is_judged_before_its_annealing_ends(load, dataset, tmp_path, length, asha, expected):
    base = {"train.epochs": 50, "model.beta_schedule": {"length": length, "length_unit": "run"}}
    config = load({"model.alpha": {"log": [1, 9]}}, base, **asha)
    assert list(stops(config, job_for(config.base, Run(dataset.root), dataset))) == expected


def test_a_trial_resumes_from_its_checkpoint_and_equals_a_plain_run(load, dataset, folder, tmp_path):
    store = open_store(tmp_path)
    config = load(
        {"optim.lr": {"log": [1e-3, 1e30]}}, {"train.epochs": 5, "data": str(dataset.root)}, metric="loss/pred"
    )
    setting = TrialSetting(config, folder, dataset, store, Placement(workers=1, cpus=1, gpus=0, threads=1))
    trial = Trial(id=0, params={"optim.lr": 0.02}, run="s-trial-0")
    first = TrialRunner(setting, trial).advance()
    trial.reports[first.progress] = first.value
    runner = TrialRunner(setting, trial)
    reports = [first, runner.advance(), runner.advance()]
    assert [(report.status, report.steps) for report in reports] == [("running", 2), ("running", 6), ("complete", 10)]

    plain = config.base.override({"optim.lr": 0.02, "cluster.workers": 0, "cluster.threads": 1})
    assert train(plain, store).weights_sha256 == train(plain.override({"name": trial.run}), store).weights_sha256
    wild = TrialRunner(setting, Trial(id=1, params={"optim.lr": 1e30, "optim.warmup": 0}, run="s-trial-1"))
    assert wild.advance().status == "diverged"
