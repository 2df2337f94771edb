"""The example of docs/extending.md, taken from the page itself."""

import re
import shlex
import tomllib

import pytest

from raycipe.data.dataset import load_dataset
from raycipe.inference.models import ModelSet
from raycipe.serving.model import load
from tests.support.archives import records, run_infer
from tests.support.commands import run_json
from tests.support.footage import scenes, write_video
from tests.support.real_data import ROOT
from tests.support.stills import write_stills

PAGE = (ROOT / "docs/extending.md").read_text()


def install(files, folder):
    """What pip would leave: the modules, and their entry points."""
    project = tomllib.loads(files.pop("pyproject.toml"))["project"]
    lines = []
    for group, points in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    metadata = folder / "my_models-0.1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    for name, code in files.items():
        (folder / name).write_text(code)


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    install(dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL)), tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_the_example_registers_trains_and_beats_the_floors(tmp_path, capsys):
    (commands,) = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    prepared, trained, _ = (run_json(capsys, *shlex.split(line)[1:]) for line in commands.splitlines())

    assert load_dataset(prepared["dataset"]).manifest.streams["text"].encoder.name == "trigrams"
    assert type(load(trained["model"]).task).__name__ == "Blurt"
    assert trained["metrics"]["cider"] > 2 * trained["floors"]["read_out_ingredients"]["cider"]
    assert "Sample outputs" in (html := (tmp_path / "first.html").read_text()) and "Left out" not in html


def test_the_example_captions_an_archive(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(ModelSet, "sees_meaning", True)  # so that ingredients are guessed, weightless as the encoder is
    flags = ["--data", write_stills(tmp_path / "stills"), "--encoder", "hashing", "--preset", "tiny", "--workers", 0]
    trained = run_json(capsys, "train-svpc", "--task", "blurt", *flags)
    write_video(tmp_path / "videos/a.mp4", scenes(4))
    (tmp_path / "videos/a.json").write_text('{"steps": [[0, 4]]}')
    run_infer(None, tmp_path / "videos", tmp_path / "out", trained["model"])

    record = records(tmp_path / "out")["a.mp4"]
    assert " the " in record["steps"][0]["caption"]
    assert record["ingredients"] and record["ingredients_source"] == "guessed"
