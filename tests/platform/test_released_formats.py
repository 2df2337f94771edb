"""What an earlier release stored still opens. The release itself, taken from git, writes it."""

import json
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from raycipe.errors import UserError
from raycipe.training.config import RunConfig
from tests.support.commands import run, run_json
from tests.support.footage import scenes, write_video
from tests.support.releases import unpack
from tests.support.stills import write_stills

RELEASES = {"format 1": "4d4de39"}
TINY = ["--data", "old", "--preset", "tiny", "--workers", "0", "--cluster.threads", "1", "--train.epochs", "1"]
PREPARE = ["prepare", "--source", "sample:40", "--name", "old", "--workers", "0"]
TRAIN = {"gepsan": ["pretrain", *TINY], "svpc": ["train-svpc", *TINY]}
BESIDE_STILLS = ["prepare", "--source", "stills/steps.jsonl", "--encoder", "hashing", "--workers", "0"]
NAMED_VAL = ["prepare", "--source", "steps_val.csv", "--encoder", "hashing", "--workers", "0"]
EVALUATE = ["evaluate", "--data", "old", "--split", "train", "--workers", "0", "--no-meteor", "--resamples", "0"]


# A sweep with its trials one after another in this process, since Ray is slow to start.
WITHOUT_RAY = """
from contextlib import nullcontext
from importlib import import_module
from raycipe.sweeps.trial import TrialRunner

def run_trials(setting, queue, concurrency):
    while trial := queue.take():
        queue.record(trial, TrialRunner(setting, trial).advance(), is_last=True)

sweep = import_module("raycipe.sweeps.sweep")
sweep.connect, sweep.check_needs = nullcontext, lambda *_: None
sweep.place = lambda *_: import_module("raycipe.training.placement").Placement(workers=1, cpus=1, gpus=0, threads=1)
import_module("raycipe.sweeps.tune").run_trials = run_trials
"""


def run_release(commit, folder, commands, preamble=""):
    """In that folder and its `store`. Returns what each command answered."""
    unpack(commit, folder)
    program = f"""
import sys
sys.path[:0] = ["platform", "models"]
from raycipe.cli import main
assert "{folder.name}" in main.__file__ or main.__file__.startswith("platform")
{preamble}
sys.exit(any(main.main([*command, "--store", "store", "--json"]) for command in {list(commands.values())}))
"""
    printed = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True, check=True)
    return dict(zip(commands, map(json.loads, printed.stdout.splitlines()), strict=True))


@pytest.fixture(scope="module", params=RELEASES.values(), ids=RELEASES)
def released(request, tmp_path_factory):
    """The store, and what each command answered."""
    folder = tmp_path_factory.mktemp("released")
    write_stills(folder / "stills")
    (folder / "steps_val.csv").write_text("video,start,end,sentence\na,0,1,Stir\n")
    commands = {"prepare": PREPARE, "beside stills": BESIDE_STILLS, "named val": NAMED_VAL}
    for task, command in TRAIN.items():
        commands[task] = [*command, "--name", task, "--register", task, "--max-steps", "1"]
        commands[f"evaluate {task}"] = [*EVALUATE, "--model", f"{task}:1", "--name", task]
    commands["export"] = ["models", "export", "gepsan:1", str(folder / "exported")]
    return folder, run_release(request.param, folder, commands)


def test_its_dataset_is_recognised_and_its_export_loads(released, capsys):
    folder, answers = released
    assert run_json(capsys, *PREPARE, "--store", folder / "store").items() >= answers["prepare"].items()
    assert run_json(capsys, *PREPARE)["fingerprint"] == answers["prepare"]["fingerprint"]
    assert len(run_json(capsys, "predict", "--model", folder / "exported", "--ingredients", "eggs")["candidates"]) == 5


@pytest.mark.parametrize("task", TRAIN)
def test_its_models_score_as_they_did_and_its_runs_resume(released, task, capsys):
    folder, answers = released
    store, before = ("--store", folder / "store"), answers[f"evaluate {task}"]
    now = run_json(capsys, *EVALUATE, "--model", f"{task}:1", *store)
    assert now.keys() >= before.keys()
    assert now["metrics"]["bleu1"] == pytest.approx(before["metrics"]["bleu1"], abs=0.5)

    printed = run(capsys, *TRAIN[task], "--name", task, "--register", task, *store, "--json")
    resumed = json.loads(printed.out)
    assert "resuming from step 1" in printed.err
    assert "other validation data" not in printed.err
    assert resumed.keys() >= answers[task].keys()
    assert (resumed["state"], resumed["step"] > 1) == ("finished", True)


def test_its_dataset_of_a_table_with_stills_is_not_made_again(released, monkeypatch, capsys):
    folder, answers = released
    monkeypatch.chdir(folder)
    before = answers["beside stills"]
    assert run_json(capsys, *BESIDE_STILLS, "--store", "store")["fingerprint"] == before["fingerprint"]
    with_stills = run_json(capsys, *BESIDE_STILLS, "--store", "store", "--name", "seen")
    assert with_stills["fingerprint"] != before["fingerprint"]


def test_its_dataset_of_a_file_named_for_a_split_keeps_its_splits(released, monkeypatch, capsys):
    folder, answers = released
    monkeypatch.chdir(folder)
    assert run_json(capsys, *NAMED_VAL, "--store", "store")["splits"] == answers["named val"]["splits"]
    anew = run_json(capsys, *NAMED_VAL, "--store", "store", "--name", "anew")
    assert (answers["named val"]["splits"]["val"], anew["splits"]["val"]) == (0, 1)


def test_its_run_and_a_new_one_count_as_seeds_of_one_system(released, tmp_path, capsys):
    store = ("--store", released[0] / "store")
    run(capsys, *TRAIN["gepsan"], "--name", "new", "--register", "new", "--max-steps", 1, "--seed", 1, *store)
    table = ["--data", "old", "--split", "train", "--no-meteor", "--out", tmp_path / "table.md"]
    run(capsys, "report", "gepsan:1", "new:1", *table, *store)
    assert "gepsan:1, new:1" in (tmp_path / "table.md").read_text()


def test_an_mlflow_password_is_refused_but_in_a_stored_run(released):
    secret = {"mlflow": "https://cook:secret@localhost"}
    with pytest.raises(UserError, match="holds a password"):
        RunConfig.load(overrides=secret, task="gepsan")
    stored = json.loads((released[0] / "store/runs/gepsan/run.json").read_text())["config"]
    assert RunConfig.stored(stored | secret) == RunConfig.stored(stored)


@pytest.fixture(scope="module")
def second(released, tmp_path_factory):
    """What the second release added to that store: the folder, the commands and their answers."""
    tmp_path = tmp_path_factory.mktemp("second")
    for name in ("store", "exported"):
        shutil.copytree(released[0] / name, tmp_path / name)
    write_video(tmp_path / "videos/a.mp4", scenes(1))
    shutil.copy(tmp_path / "videos/a.mp4", tmp_path / "clip.mp4")
    (tmp_path / "tables").mkdir()
    for name in ("a.csv", "b.txt"):
        (tmp_path / "tables" / name).write_text(f"video,start,end,sentence\n{name[0]},0,1,Stir\n")
    (tmp_path / "link_val.csv").symlink_to("tables/a.csv")
    here = ["--encoder", "hashing", "--workers", "0"]
    commands = {source: ["prepare", "--source", source, *here] for source in ("tables", "link_val.csv")}
    infer = ["infer", "--model", "gepsan:1", *here, "--videos"]
    commands |= {"infer": [*infer, "videos", "--out", "out"], "evaluate": [*EVALUATE, "--model", "./exported"]}
    (tmp_path / "sweep.yaml").write_text("base: {task: gepsan}\nspace: {model.alpha: {log: [1, 30]}}\ntrials: 2\n")
    sweep = ["sweep", "--config", "sweep.yaml", "--name", "tried", "--concurrency", "1"]
    commands["sweep"] = [*sweep, "--data", "old", "--preset", "tiny", "--train.epochs", "1"]
    commands["transfer"] = ["transfer", "--model", "gepsan:1", "--frame-encoder", "hashing", "--register", "seeing"]
    answers = run_release("b7f821d", tmp_path, commands, WITHOUT_RAY)
    return tmp_path, commands, answers


@pytest.fixture
def in_second(second, monkeypatch):
    monkeypatch.chdir(second[0])
    monkeypatch.setenv("RAYCIPE_STORE", "store")
    return second[1:]


def test_its_sweep_goes_on_and_is_reported(in_second, monkeypatch, capsys):
    commands, answers = in_second
    sweep, tune = import_module("raycipe.sweeps.sweep"), import_module("raycipe.sweeps.tune")
    for module, name in [(sweep, "connect"), (sweep, "check_needs"), (sweep, "place"), (tune, "run_trials")]:
        monkeypatch.setattr(module, name, getattr(module, name))  # so that they are put back
    exec(WITHOUT_RAY, {})
    longer = run_json(capsys, *commands["sweep"], "--trials", 3)
    assert [trial["status"] in ("complete", "pruned") for trial in longer["trials"]] == [True] * 3
    for before, now in zip(answers["sweep"]["trials"], longer["trials"], strict=False):
        assert now.items() >= before.items()
    run(capsys, "report", "tried", "--out", "sweep.html")
    assert "model.alpha" in Path("sweep.html").read_text()


def test_its_bank_is_used_again_and_its_bridge_loads(in_second, capsys):
    commands, _ = in_second
    banks = {file: file.read_bytes() for file in Path("store/banks").rglob("*.*")}
    assert "Building a bank" not in run(capsys, *commands["transfer"]).err
    assert {file: file.read_bytes() for file in Path("store/banks").rglob("*.*")} == banks != {}
    assert run_json(capsys, "predict", "--model", "seeing:1", "--ingredients", "eggs", "--clip", "clip.mp4")[
        "candidates"
    ]


def test_what_it_made_of_links_tables_exports_and_videos_is_recognised(in_second, capsys):
    commands, answers = in_second
    infer = commands["infer"][:-3]
    for source in ("tables", "link_val.csv"):
        assert run_json(capsys, *commands[source])["uri"] == answers[source]["uri"]
    assert run_json(capsys, *commands["infer"])["skipped"] == 1
    assert run_json(capsys, *infer, "videos", "--out", "other")["frames"] == 0
    shutil.move("videos", "moved")
    assert run_json(capsys, *infer, "moved", "--out", "out")["skipped"] == 1
    assert "taken by its path and time" in run(capsys, "report", "./exported", "--out", "table.md").err
