import csv
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import pytest
import yaml

import raycipe
from raycipe.errors import Stopped, Superseded
from raycipe.evaluation.result import Evaluation
from raycipe.runs.heartbeat import SILENT_SECONDS, attending, last_heartbeat
from raycipe.runs.run import Run, Status
from raycipe.sweeps.records import SweepFolder
from tests.support.commands import run, run_json
from tests.support.moments import killed_at, truncate
from tests.support.processes import wait_for
from tests.support.training import tiny_config

TINY = ["--data", "mine", "--preset", "tiny", "--workers", 0, "--cluster.threads", 1]
QUICK = ["--workers", 0, "--no-meteor", "-k", 0]


def states(capsys, *filters):
    return {row["run"]: row["state"] for row in run_json(capsys, "runs", "list", *filters)["runs"]}


def sweep_file(folder, **settings):
    base = {"train.epochs": 5, "train.batch_size": 8, "model.beta_schedule.shape": "constant"}
    (folder / "sweep.yaml").write_text(yaml.safe_dump({"name": "s", "base": base, **settings}))
    return folder / "sweep.yaml"


@pytest.fixture
def mlflow_states(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    mlflow = pytest.importorskip("mlflow", reason="needs the mlflow extra")

    def read():
        client = mlflow.MlflowClient(read.uri)
        runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
        return {each.info.run_name: each.info.status for each in runs}

    read.uri = f"sqlite:///{tmp_path}/mlflow.db"
    return read


def test_a_run_resumes_by_name_and_its_config_reproduces_it(store, tmp_path, capsys):
    flags = [*TINY, "--model.alpha", 2, "--seed", 3, "--mlflow", "null", "--optim.decay", "linear"]
    assert run_json(capsys, "pretrain", *flags, "--name", "a", "--max-steps", 2)["state"] == "paused"
    refusal = run(capsys, "pretrain", *TINY, "--name", "a", code=2).err
    assert "raycipe runs resume a" in refusal and "None" not in refusal
    resumed = run_json(capsys, "runs", "resume", "a")
    assert resumed["state"] == "finished"

    (tmp_path / "a.yaml").write_text(run(capsys, "runs", "config", "a").out)
    again = run_json(capsys, "train", "--config", tmp_path / "a.yaml", "--name", "b", "--train.log_every", 7)
    assert again["weights_sha256"] == resumed["weights_sha256"]
    assert run_json(capsys, "runs", "diff", "a", "b")["settings"] == {"train.log_every": [10, 7]}
    assert "train.log_every" in run(capsys, "runs", "diff", "a", "b").out


def test_a_run_is_stopped_through_the_store_and_can_then_be_used(store, mlflow_states, capsys):
    settings = {"name": "a", "train.epochs": 10_000, "mlflow": mlflow_states.uri, "validation.every_steps": 10**6}
    with ThreadPoolExecutor() as threads:
        job = threads.submit(raycipe.train, tiny_config(raycipe.load_dataset("mine"), **settings))
        try:
            wait_for(lambda: job.done() or ((s := Run.named("a", store).status()) and s.step), "a step", 120)
            assert "runs stop a" in run(capsys, "runs", "delete", "a", code=2).err
            assert "runs stop a" in run(capsys, "datasets", "delete", "mine", "--force", code=2).err
        finally:
            (stopped,) = run_json(capsys, "runs", "stop", "a")["runs"]
        assert isinstance(job.exception(), Stopped)
    assert (stopped["state"], mlflow_states(), raycipe.Registry().names()) == ("paused", {"a": "KILLED"}, [])

    answer = run_json(capsys, "predict", "--model", "a", "--ingredients", "eggs")
    assert run_json(capsys, "evaluate", "--model", "a", "--data", "mine", *QUICK)["model"] == "run:a"
    assert run_json(capsys, "runs", "register", "a", "--as", "kept")["model"] == "kept:1"
    (store.folder("run", "a") / "notes.txt").write_bytes(b"mine")
    run(capsys, "runs", "delete", "a")
    assert (states(capsys), store.folder("run", "a").children()) == ({}, ["notes.txt"])
    assert run_json(capsys, "predict", "--model", "kept", "--ingredients", "eggs")["candidates"] == answer["candidates"]


def test_a_stop_keeps_waiting_seeds_from_starting(store, capsys):
    config = tiny_config(raycipe.load_dataset("mine"), name="g", **{"train.epochs": 10_000})
    with ThreadPoolExecutor() as threads:
        job = threads.submit(raycipe.train_seeds, config.override({"validation.every_steps": 10**6}), [0, 1])
        wait_for(lambda: job.done() or Run.named("g-seed-0", store).status(), "a status", 120)
        run(capsys, "runs", "stop", "g")
        assert job.exception().outcome["stopped"] == ["g-seed-0", "g-seed-1"]
    assert states(capsys) == {"g-seed-0": "paused"}


def test_a_run_whose_job_is_gone_has_died(store, capsys):
    run(capsys, "pretrain", *TINY, "--name", "a", "--max-steps", 1)
    stored = Run.named("a", store)
    stored.status().model_copy(update={"state": "running", "updated": "2020-01-01T00:00:00+00:00"}).write(
        stored.root / "status.json"
    )
    attempt = stored.last_attempt().model_copy(update={"started": "2020-01-01T00:00:00+00:00"})
    attempt.write(stored.root / "attempts/0001.json")

    def state_with(**changes):
        last_heartbeat(stored).model_copy(update=changes).write(stored.root / "heartbeats/0001.json")
        return states(capsys)["a"]

    assert state_with(has_ended=False) == "running"
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as gone:
        pass
    assert state_with(pid=gone.pid) == ("died" if sys.platform == "linux" else "running")
    assert state_with(pid_space="another machine") == "running"
    assert state_with(time=time.time() - SILENT_SECONDS - 1) == "died"
    assert run_json(capsys, "runs", "resume", "a", "--max-steps", 2)["step"] == 2


def test_a_sweep_without_ray_shows_its_trials_and_yields_best_to_a_better_run(store, mlflow_states, tmp_path, capsys):
    space = {"optim.lr": {"choice": [1e-3, 1e-7, 2e-7]}}
    file = sweep_file(tmp_path, space=space, search="grid", metric="prior_nll", asha={"grace": 0.4})
    result = run_json(capsys, "sweep", "--config", file, *TINY, "--register", "m", "--mlflow", mlflow_states.uri)

    expected = {t["run"]: t["status"].replace("complete", "finished") for t in result["trials"]}
    assert set(expected.values()) == {"finished", "pruned"}
    assert states(capsys, "--sweep", "s") == expected
    assert mlflow_states() == {name: "KILLED" if s == "pruned" else "FINISHED" for name, s in expected.items()}
    assert "optim.lr" in run(capsys, "runs", "list").out.partition("Sweep s")[2]
    (listed,) = run_json(capsys, "sweeps", "list")["sweeps"]
    assert (listed["state"], listed["trials"]) == ("finished", 3)
    assert "pruned" in run(capsys, "sweeps", "show", "s").out
    assert run_json(capsys, "runs", "register", "s-trial-2")["model"] == "m:2"

    longer = ["--train.epochs", 15, "--train.batch_size", 8, "--validation.every_steps", 99, "--optim.lr", 0.01]
    better = run_json(capsys, "pretrain", *TINY, *longer, "--register", "m", "--validation.metric", "bleu4")
    assert raycipe.Registry().resolve("m@best").ref == better["model"]

    run(capsys, "sweeps", "delete", "s")
    assert (list(states(capsys)), store.names("sweep")) == ([better["run"]], [])
    assert raycipe.load(result["best"]).predict("eggs")


def test_a_sweep_goes_on_after_its_winner_is_deleted(store, tmp_path, capsys):
    file = sweep_file(tmp_path, space={"optim.lr": {"choice": [1e-3, 1e-4]}}, search="grid", metric="prior_nll")
    command = ["sweep", "--config", file, *TINY, "--max-steps", 1]
    winners = []
    for _ in range(2):
        winners.append(run_json(capsys, *command)["best_trial"])
        run(capsys, "runs", "delete", f"s-trial-{winners[-1]}")
    assert sorted(winners) == [0, 1]
    assert "were deleted" in run(capsys, *command, code=2).err


def test_a_sweep_whose_job_died_says_so_everywhere(store, mlflow_states, tmp_path, capsys):
    file = sweep_file(tmp_path, space={"optim.lr": {"choice": [1e-3, 1e-4]}}, search="grid", metric="prior_nll")
    run(capsys, "sweep", "--config", file, *TINY, "--max-steps", 1, "--mlflow", mlflow_states.uri)
    folder, cut_off = SweepFolder(store.folder("sweep", "s"), 1), Run(store.folder("run", "s-trial-0"), 1)
    for trial in folder.trials():
        folder.save(trial.model_copy(update={"status": "running"}))
    cut_off.set_status(Status(attempt=1, step=1))
    last_heartbeat(folder).model_copy(update={"has_ended": False, "time": 0}).write(
        folder.root / "heartbeats/0001.json"
    )
    folder.last_attempt().model_copy(update={"started": ""}).write(folder.root / "attempts/0001.json")
    folder.record().model_copy(update={"created": ""}).write(folder.root / "sweep.json")

    assert [trial["status"] for trial in run_json(capsys, "sweeps", "show", "s")["trials"]] == ["died", "paused"]
    assert "no job is running it" in run(capsys, "report", "s", "--out", tmp_path / "r.csv").err
    rows = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    assert {row["run"]: row["status"] for row in rows} == {"s-trial-0": "died", "s-trial-1": "paused"}
    run(capsys, "sweeps", "stop", "s")
    assert set(mlflow_states().values()) == {"FAILED"}

    for damaged in "sweep.json", "trials/000000.json":
        truncate((folder.root / damaged).path)
    assert run_json(capsys, "sweeps", "delete", "s")["runs"] == ["s-trial-0", "s-trial-1"]
    assert store.names("sweep") == store.names("run") == []


@pytest.mark.parametrize("kind", ["runs", "datasets"])
def test_a_killed_delete_is_finished_by_repeating_it(kind, store, tmp_path, capsys, monkeypatch):
    run(capsys, "pretrain", *TINY, "--name", "mine", "--max-steps", 1)
    monkeypatch.setattr("raycipe.runs.heartbeat._BEAT_SECONDS", 0)
    for moment in count():
        copy = shutil.copytree(store.root.path, tmp_path / f"copy{moment}")
        words = [kind, "delete", "mine", "--store", copy, *["--force"] * (kind == "datasets")]
        with killed_at(moment) as came:
            run(capsys, *words)
        if any(path.is_file() for path in (copy / kind).rglob("*")):
            run(capsys, *words)
        assert not any(path.is_file() for path in (copy / kind).rglob("*"))
        if not came:
            break


def test_the_job_of_a_deleted_run_writes_nothing_into_its_successor(store, capsys):
    run(capsys, "pretrain", *TINY, "--name", "a", "--max-steps", 1)
    old = Run.named("a", store).claim({})
    with attending(old, Event()):
        run(capsys, "runs", "delete", "a", "--force")
    assert store.names("run") == []
    for steps in 1, 2:
        run(capsys, "pretrain", *TINY, "--name", "a", "--max-steps", steps)
    assert old.attempt == old.newest_attempt()
    with pytest.raises(Superseded, match="was deleted"):
        old.set_status(Status(attempt=old.attempt))


def test_a_group_holds_only_its_own_runs(store, capsys):
    flags = [*TINY, "--max-steps", 1]
    run(capsys, "pretrain", *flags, "--name", "g-seed-1", "--seed", 1)
    assert "not trained with --seeds" in run(capsys, "pretrain", *flags, "--name", "g", "--seeds", 0, 1, code=2).err
    run(capsys, "pretrain", *flags, "--name", "g", "--seeds", 0)
    shutil.copytree(store.folder("run", "g-seed-0").path, store.folder("run", "g-seed-0.bak").path)
    assert run_json(capsys, "runs", "delete", "g")["deleted"] == ["g-seed-0"]


def test_a_damaged_dataset_can_be_deleted_and_a_foreign_one_cannot(store, capsys):
    for name in "mine", "foreign":
        (store.folder("dataset", name) / "manifest.json").write_bytes(b"{}")
    assert "delete it yourself" in run(capsys, "datasets", "delete", "foreign", "--force", code=2).err
    assert "there is no dataset" in run(capsys, "datasets", "delete", "other", "--force", code=2).err
    assert "add --force" in run(capsys, "datasets", "delete", "mine", code=2).err
    run(capsys, "datasets", "delete", "mine", "--force")
    assert store.names("dataset") == ["foreign"]


def test_datasets_are_listed_and_deleted_with_care(store, capsys):
    run(capsys, "pretrain", *TINY, "--name", "a", "--max-steps", 1)
    (listed,) = run_json(capsys, "datasets", "list")["datasets"]
    assert (listed["dataset"], listed["procedures"]) == ("mine", 30)
    assert run_json(capsys, "datasets", "show", "mine")["runs"] == ["a"]
    assert "--force" in run(capsys, "datasets", "delete", "mine", code=2).err
    (store.folder("dataset", "mine") / "notes.txt").write_bytes(b"mine")
    run(capsys, "datasets", "delete", "mine", "--force")
    assert store.folder("dataset", "mine").children() == ["notes.txt"]
    assert "No datasets" in run(capsys, "datasets", "list").out


def test_only_what_is_provably_a_run_is_deleted(store, capsys):
    run(capsys, "pretrain", *TINY, "--name", "damaged", "--max-steps", 1)
    for name in "damaged", "foreign":
        for file in "run.json", "metrics.jsonl":
            (store.folder("run", name) / file).write_bytes(b"{}")
    assert "delete it yourself" in run(capsys, "runs", "delete", "foreign", "--force", code=2).err
    assert "--force" in run(capsys, "runs", "delete", "damaged", code=2).err
    run(capsys, "runs", "delete", "damaged", "--force")
    assert (store.names("run"), len(store.folder("run", "foreign").children())) == (["foreign"], 2)


def test_groups_of_seeds_are_trained_and_compared(store, tmp_path, capsys):
    flags = [*TINY, "--train.batch_size", 8, "--validation.every_steps", 99, "--seeds", 0, 1]
    plain = run_json(capsys, "pretrain", *flags, "--name", "plain")
    run(capsys, "pretrain", *flags, "--name", "fast", "--optim.lr", 0.02)
    assert len({each["weights_sha256"] for each in plain["runs"]}) == 2
    assert list(states(capsys, "--group", "plain")) == ["plain-seed-0", "plain-seed-1"]
    assert "optim.lr" in run(capsys, "pretrain", *flags, 2, "--name", "fast", code=2).err

    first, second = run_json(capsys, "compare", "plain", "fast", *QUICK)["groups"]
    one, other = second["scores"]["bleu1"]
    assert (second["name"], second["deviation"]["bleu1"]) == ("fast", pytest.approx(abs(one - other) / 2**0.5))
    difference = second["differences"]["bleu1"]
    assert difference["value"] == pytest.approx((one + other) / 2 - first["mean"]["bleu1"])
    assert difference["interval"][0] < difference["value"] < difference["interval"][1] and difference["p_value"] > 0

    text = run(capsys, "compare", "mine=gepsan-demo:1,plain-seed-1", "fast", "one=fast-seed-0", *QUICK).out
    assert "fast minus mine" in text and "no test for one" in text
    run(capsys, "report", "plain", "fast", "--out", tmp_path / "r.md")
    assert f"{difference['interval'][0]:.1f} to" in (tmp_path / "r.md").read_text().partition("fast minus plain")[2]
    assert len(store.names("evaluation")) == 4

    truncate((store.folder("evaluation", second["evaluations"][0]) / "resamples.json").path)
    assert "resamples.json is damaged" in run(capsys, "report", "plain", "fast", "--out", tmp_path / "r.md").err
    assert run_json(capsys, "compare", "plain", "fast", *QUICK)["groups"] == [first, second]

    assert "more than their seed: optim.lr" in run(capsys, "compare", "x=plain-seed-0,fast-seed-1", *QUICK).err
    assert "only once" in run(capsys, "compare", "x=plain-seed-0,gepsan-demo:1", *QUICK, code=2).err
    assert "is a group of seeds" in run(capsys, "evaluate", "--model", "plain", code=2).err
    paired = run(capsys, "evaluate", "--model", "plain-seed-0", "--against", "plain-seed-1", "--data", "mine", *QUICK)
    assert "does not show that one way of training is better" in paired.out


def test_a_run_that_trains_on_while_it_is_compared_is_refused(store, capsys, monkeypatch):
    run(capsys, "pretrain", *TINY, "--name", "live", "--max-steps", 1)

    def train_on_and_evaluate(*arguments, **options):
        raycipe.resume("live")
        return raycipe.evaluate(*arguments, **options)

    with monkeypatch.context() as patched:
        patched.setattr("raycipe.evaluation.compare.evaluate", train_on_and_evaluate)
        assert "run:live was replaced while this job ran" in run(capsys, "compare", "run:live", *QUICK, code=2).err
    (group,) = run_json(capsys, "compare", "run:live", *QUICK)["groups"]
    stored = Evaluation.read(store.folder("evaluation", group["evaluations"][0]) / "result.json")
    assert stored.model_sha256 == raycipe.load("run:live").version.checksum


@pytest.mark.parametrize("command", [["evaluate"], ["folds", "--protocol", "zero-shot"]])
def test_no_workers_means_no_ray_even_for_data_that_is_not_prepared_yet(store, capsys, command):
    model = run_json(capsys, "pretrain", *TINY, "--max-steps", 1)["model"]
    result = run_json(capsys, *command, "--model", model, "--data", "sample:40", "--workers", 0, "--no-meteor")
    assert result["dataset"].startswith("synthetic-sample-")


def test_the_version_and_an_unknown_flag(capsys):
    for words, stream, expected in [
        (["--version"], "out", "raycipe 0."),
        (["runs", "stop", "a", "--wiat", 3], "err", "usage: raycipe runs stop"),
        (["pretrain", "--seedz", 1], "err", "did you mean --seed"),
    ]:
        with pytest.raises(SystemExit):
            run(capsys, *words)
        assert expected in getattr(capsys.readouterr(), stream)
