import gzip
import io
import json
import shlex
import shutil
import subprocess
import sys

import pytest

from raycipe.cli.main import COMMANDS, main
from tests.support.commands import run, run_json
from tests.support.real_data import ROOT

TINY = ("--preset", "tiny", "--workers", "0", "--cluster.threads", "1")
RECIPE = json.dumps({"ingredients": ["1 egg"], "directions": ["Crack the egg.", "Fry it."]}) + "\n"


def test_from_raw_data_to_an_answer(capsys, tmp_path):
    prepared = run_json(capsys, "prepare", "--source", "sample:40", "--name", "mine", "--workers", "0")
    assert (prepared["dataset"], prepared["procedures"], prepared["dropped"]) == ("mine", 40, {})
    trained = run_json(
        capsys, "pretrain", "--data", "mine", *TINY, "--name", "first", "--model.alpha=1", "--register", "cook"
    )
    assert (trained["run"], trained["step"], trained["model"]) == ("first", 6, "cook:1")
    assert len(trained["weights_sha256"]) == 64
    assert trained["metrics"]["prior_nll"] > 0

    answer = run(
        capsys, "predict", "--model", "cook@best", "--ingredients", "2 Eggs, moon dust", "--step", "Whisk.", "-k", 3
    )
    assert [line[:2] for line in answer.out.splitlines()[:3]] == ["1.", "2.", "3."]
    assert "synthetic" in answer.out
    assert answer.err.strip().endswith("ignores them: moon dust")

    assert run_json(capsys, "runs", "list")["runs"][0]["state"] == "finished"
    assert run_json(capsys, "runs", "show", "first")["config"]["model"]["alpha"] == 1
    run(capsys, "models", "alias", "cook:1", "prod")
    run(capsys, "models", "export", "cook@prod", tmp_path / "out")
    run(capsys, "models", "delete", "cook:1", code=2)
    run(capsys, "models", "delete", "cook:1", "--force")
    assert run_json(capsys, "models", "import", tmp_path / "out")["model"] == "cook:2"
    assert run_json(capsys, "models", "show", "cook@latest")["lineage"]["run"] == "first"
    assert "cook:2" in run(capsys, "models", "list").out
    assert run_json(capsys, "clean", "--dry-run")["removed"] == []


def test_the_sample_is_called_synthetic_and_leads_to_a_command_that_works(capsys):
    printed = run(capsys, "pretrain", *TINY, "--limit", 40).out
    assert "gepsan-demo:1" in printed
    assert "(synthetic data)" in printed
    assert len(run_json(capsys, *shlex.split(printed.splitlines()[-1])[1:])["candidates"]) == 5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.jsonl", None, "absent.jsonl does not exist"),
        ("empty.jsonl", b"", "empty"),
        ("cut.jsonl", RECIPE.encode() + RECIPE.encode()[:30], "line 2"),
        ("cut.jsonl.gz", gzip.compress(RECIPE.encode() * 99)[:-20], "cut.jsonl.gz"),
        ("odd.csv", b"what,how\nomelette,fry\n", "--column"),
        ("notes.txt", b"hello", "expected files ending in"),
        ("short.jsonl", b'{"directions": ["Eat."]}', "1 too_few_steps"),
        ("a.jsonl", rb'{"start": 0, "end": 1, "sentence": "a", "video": "\udc00"}', "half of a character"),
        ("long.jsonl", json.dumps({"directions": ["Stir."] * 5000}).encode(), "1,000"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value else "",
)
def test_bad_data_is_explained_and_leaves_nothing(name, content, message, capsys, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    store = tmp_path / "store"
    printed = run(
        capsys, "pretrain", "--data", tmp_path / name, "--encoder", "hashing", "--store", store, *TINY, code=2
    )
    assert message in printed.err
    assert printed.out == ""
    assert not any(path.is_file() for path in store.rglob("*"))


def test_an_encoder_that_cannot_be_downloaded_is_named(capsys, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    printed = run(capsys, "prepare", "--source", "sample:10", "--encoder", "nobody/nothing", code=2)
    assert "cannot load or download the encoder 'nobody/nothing'" in printed.err


def test_help_and_store_commands_import_neither_torch_nor_ray():
    program = f"""
import contextlib, sys
from raycipe.cli.main import main
for words in [["--help"], *([name, "--help"] for name in {list(COMMANDS)}), ["models", "list"], ["runs", "list"]]:
    with contextlib.suppress(SystemExit):
        main(words)
sys.exit(", ".join({{"torch", "ray"}} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "--max-steps" in done.stdout


def test_a_wheel_trains_outside_the_checkout(tmp_path, monkeypatch):
    from hatchling.builders.wheel import WheelBuilder

    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.chdir(tmp_path)
    program = (
        "import raycipe, raycipe_models; print(raycipe.__file__, raycipe_models.__file__); import raycipe.__main__"
    )
    command = [sys.executable, "-c", program, "pretrain", *TINY, "--limit", "20"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.splitlines()[0].count(str(tmp_path / "site")) == 2
    assert "Try next" in printed


def test_what_the_terminal_cannot_show_is_escaped(tmp_path, monkeypatch):
    (tmp_path / "豆腐.csv").write_text('steps\nServe.\n"Dice it. Fry it."\n')
    terminal = io.TextIOWrapper(io.BytesIO(), "latin-1")
    monkeypatch.setattr("sys.stdout", terminal)
    assert main(["prepare", "--source", str(tmp_path / "豆腐.csv"), "--encoder", "hashing", "--workers", "0"]) == 0
    assert rb"\u8c46\u8150.csv line 2" in terminal.buffer.getvalue()
