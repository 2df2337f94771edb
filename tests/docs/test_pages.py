"""Links, Python names and commands on every page are real."""

import pkgutil
import re
import shlex
from types import SimpleNamespace

import pytest

import raycipe
from raycipe.cli.main import COMMANDS, _parse, main
from raycipe.training.config import RunConfig
from raycipe_models.catalog import task_type
from tests.docs.manual import CONFIGS, FENCED, PAGES, commands, file_name
from tests.support.real_data import ROOT

ENTRY_POINT_GROUPS = {"raycipe.tasks", "raycipe.encoders"}
# Where each command, with its config built and validated, begins to work. The others have only flags.
WORK = {
    "prepare": "data.preparation.prepare.Preparation",
    "train": "training.train.train",
    "pretrain": "training.train.train",
    "train-svpc": "training.train.train",
    "finetune": "training.finetune.finetune",
    "transfer": "serving.zero_shot.zero_shot",
    "folds": "crossval._Study",
    "sweep": "sweeps.sweep.sweep",
    "evaluate": "evaluation.evaluate.evaluate",
    "score": "evaluation.score.score",
    "infer": "inference.infer.infer",
    "benchmark": "benchmarks.run.describe",
}


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    return [target.partition("#")[::2] for target in targets if "://" not in target]


@pytest.mark.parametrize("page", PAGES, ids=file_name)
def test_links_resolve(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert {ROOT / path for path, _ in links(readme)} >= set(others)


@pytest.mark.parametrize("page", PAGES, ids=file_name)
def test_python_names_commands_and_configs_exist(page):
    text = page.read_text()
    for name in set(re.findall(r"(?<![\w/])raycipe(?:\.\w+)+", text)) - ENTRY_POINT_GROUPS:
        if (first := name.split(".")[1]) in raycipe.__all__:
            name = name.replace(f"raycipe.{first}", f"raycipe:{first}")
        assert callable(pkgutil.resolve_name(name)), name
    assert set(re.findall(r"`raycipe (\w[\w-]*)", text)) <= set(COMMANDS)
    assert set(re.findall(r"jobs/configs/(\S+\.yaml)", text)) <= set(map(file_name, CONFIGS))


class Validated(Exception):
    pass


@pytest.fixture
def no_work(monkeypatch):
    """Commands stop once they have a config, and any parent model exists."""

    def stop(*_, **__):
        raise Validated

    def parent(ref, _):
        name = next(
            (name for name in ("svpc", "sener-yao", "lm-captions", "lm-next-step") if ref.startswith(name)), "gepsan"
        )
        kind, config = task_type(name), RunConfig.load(overrides={"preset": "small"}, task=name)
        task = SimpleNamespace(name=name, predicts=kind.predicts, finetuning=kind.finetuning, config=config.model)
        lineage = SimpleNamespace(config={"preset": config.preset})
        return SimpleNamespace(ref=ref, task=task, version=SimpleNamespace(lineage=lineage))

    targets = {f"raycipe.{name}": stop for name in WORK.values()} | {
        "raycipe.crossval.connect": stop,
        "raycipe.crossval.resolve_dataset": stop,
        "raycipe.crossval.load": parent,
        "raycipe.training.finetune.load": parent,
        "socket.socket.connect": lambda *_: pytest.fail("the command opened a connection"),
    }
    for target in targets:  # a module that was first imported among the patches would keep them
        pkgutil.resolve_name(target)
    for target, replacement in targets.items():
        monkeypatch.setattr(target, replacement)
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize(
    "words",
    [
        pytest.param(words, id=f"{page.name}: {shlex.join(words)}")
        for page in PAGES + CONFIGS
        for words in commands(page)
        if page.name != "extending.md"  # needs its plug-in; test_extending.py runs it
    ],
)
def test_commands_are_valid(words, no_work, tmp_path, capsys):
    _parse(words)
    if words[0] in WORK:
        with pytest.raises(Validated):
            main([*words, "--store", str(tmp_path)])
            pytest.fail(capsys.readouterr().err)
