"""The example of docs/extending.md, taken from the page itself."""

import re
import shlex
import tomllib

from raycipe.data.dataset import load_dataset
from raycipe.registry.model import load
from tests.support.commands import run_json
from tests.support.real_data import ROOT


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


def test_the_example_registers_trains_and_beats_the_floors(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/extending.md").read_text()
    install(dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL)), tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)

    (commands,) = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    prepared, trained, _ = (run_json(capsys, *shlex.split(line)[1:]) for line in commands.splitlines())

    assert load_dataset(prepared["dataset"]).manifest.streams["text"].encoder.name == "trigrams"
    assert type(load(trained["model"]).task).__name__ == "Blurt"
    assert trained["metrics"]["cider"] > 2 * trained["floors"]["read_out_ingredients"]["cider"]
    assert "Sample outputs" in (html := (tmp_path / "first.html").read_text()) and "Left out" not in html
