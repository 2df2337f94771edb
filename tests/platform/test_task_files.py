"""`--task FILE.py:Class`: a task that is in no package."""

import hashlib
import pickle
import sys

import pytest

from raycipe.registry.registry import Registry
from raycipe.training.config import RunConfig
from raycipe_models import catalog
from tests.support.commands import run, run_json
from tests.support.datasets import sample_dataset

IDEA = """
from raycipe_models.gepsan.config import GepsanConfig
from raycipe_models.gepsan.task import Gepsan


class HalvedConfig(GepsanConfig):
    share: float = 0.5


class Halved(Gepsan):
    config_type = HalvedConfig

    def loss_weights(self, clock):
        return {name: self.config.share * weight for name, weight in super().loss_weights(clock).items()}
"""
BRIEFLY = ["--preset", "tiny", "--train.max_steps", 2, "--validation.generate", "false", "--name", "first"]
BRIEFLY += ["--register", "halved"]
PREDICT = ["predict", "--model", "halved@latest", "--ingredients", "eggs", "-k", 1]


def forget_the_file():
    """As a new process would."""
    catalog._files.clear()
    for name in [name for name in sys.modules if name.startswith("raycipe_task_")]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def idea(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "idea.py").write_text(IDEA)
    yield tmp_path / "idea.py"
    forget_the_file()


def test_a_file_trains_and_its_model_loads_only_with_the_file_named(idea, tmp_path, capsys):
    idea.write_text(IDEA + "open('has-run', 'w').close()\n")
    flags = ["--data", sample_dataset(None, 10).name, *BRIEFLY, "--workers", 0]
    trained = run_json(capsys, "train", "--task", "idea.py:Halved", *flags)
    versions = Registry(None).resolve(trained["model"]).lineage.versions
    assert versions["task_sha256"] == hashlib.sha256(idea.read_bytes()).hexdigest()

    forget_the_file()
    (tmp_path / "has-run").unlink()
    assert "--task FILE.py:Class" in run(capsys, *PREDICT, code=2).err
    for looking in ["models", "show", "halved@latest"], ["runs", "show", "first"]:
        run(capsys, *looking)
    assert not (tmp_path / "has-run").exists()
    assert "not the code" not in run(capsys, *PREDICT, "--task", "idea.py:Halved").err

    idea.write_text(IDEA + "# edited\n")
    assert "is not the code that halved:1 was trained with" in run(capsys, *PREDICT, "--task", "idea.py:Halved").err


def test_the_code_travels_with_the_config(idea):
    sent = pickle.dumps(RunConfig.load(overrides={"preset": "tiny", "model.share": 0.25}, task="idea.py:Halved"))
    forget_the_file()
    idea.unlink()
    config = pickle.loads(sent)
    assert (config.task_type.__name__, config.model.share) == ("Halved", 0.25)


@pytest.mark.ray
def test_workers_on_ray_train_and_evaluate_a_task_from_a_file(ray_cluster, capsys):
    flags = ["--task", "idea.py:Halved", "--data", sample_dataset(None, 10).name, "--workers", 1]
    trained = run_json(capsys, "train", *flags, *BRIEFLY)
    assert run_json(capsys, "evaluate", "--model", trained["model"], *flags, "--no-meteor")["examples"] > 0


@pytest.mark.parametrize(
    ("code", "task", "message"),
    [
        (IDEA, "idea.py", "name the class too"),
        (IDEA, "other.py:Halved", "cannot read the task's file"),
        (IDEA, "idea.py:Gepsan", "it has: Halved"),
        (IDEA + "    name = 'gepsan'\n", "idea.py:Halved", "a `name` of its own"),
        ("\nimport sourdough\n", "idea.py:Halved", "idea.py, line 2: ModuleNotFoundError"),
        ("from raycipe_models.task import Task\nclass Bare(Task): ...", "idea.py:Bare", "must also define: predicts"),
    ],
    ids=lambda value: value[-20:],
)
def test_mistakes_are_explained(idea, capsys, code, task, message):
    idea.write_text(code)
    assert message in run(capsys, "train", "--task", task, "--workers", 0, code=2).err
