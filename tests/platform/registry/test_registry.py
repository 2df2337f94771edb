import json
import logging
import multiprocessing
import os
import shutil

import pytest

from raycipe.cleanup import clean
from raycipe.errors import UserError
from raycipe.registry.exported import export_model, import_model
from raycipe.registry.registry import Registry
from raycipe.registry.version import Version
from raycipe.serving.model import load
from raycipe_models.task import Generated, Task
from tests.support.datasets import sample_dataset
from tests.support.registering import register_copy, register_when_all_are_ready
from tests.support.s3 import seaweed_server
from tests.support.training import train_tiny


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    store = tmp_path_factory.mktemp("trained")
    dataset = sample_dataset(store, 40)
    train_tiny(store, dataset, name="run")
    export_model(Registry(store), "gepsan-demo:1", str(store / "exported"))
    return store, dataset


@pytest.fixture
def exported(trained):
    return trained[0] / "exported"


@pytest.fixture
def registry(tmp_path):
    return Registry(tmp_path / "store")


def test_lineage_says_where_a_model_came_from(trained):
    store, dataset = trained
    lineage = Registry(store).resolve("gepsan-demo@best").lineage
    assert (lineage.run, lineage.data_fingerprint) == ("run", dataset.manifest.fingerprint)
    assert (lineage.config["model"]["alpha"], lineage.encoders["text"].name) == (10, "hashing")
    assert {"torch", "ray", "raycipe", "source_sha256"} <= set(lineage.versions)


def test_best_moves_only_on_a_better_comparable_score(registry, exported, caplog):
    caplog.set_level(logging.INFO, "raycipe")
    for change in {"value": 2.0}, {"value": 3.0}, {"value": 1.0}, {"value": 1.0}:
        register_copy(registry, exported, **change)
    register_copy(registry, exported, value=0.1, basis="other", records="other")
    register_copy(registry, exported, value=99.0, metric="cider", higher_is_better=True)
    assert [move.number for move in registry.alias("m", "best").history()] == [1, 3]
    assert (registry.resolve("m@best").number, registry.resolve("m@latest").number) == (3, 6)
    assert "m@best stays at m:1: prior_nll 3.0000 does not beat 2.0000" in caplog.text
    assert "m:5 was scored on other validation data" in caplog.text
    assert "m@best stays at m:3: cider" in caplog.text


def test_aliases_keep_their_history_and_guard_deletion(registry, exported):
    for value in 2.0, 3.0, 1.0:
        register_copy(registry, exported, value=value)
    registry.set_alias("m:1", "prod")
    registry.set_alias("m@best", "prod")
    with pytest.raises(UserError, match="@best, @prod"):
        registry.delete("m:3")
    payload = registry.payload(registry.delete("m:3", force=True))
    assert not payload.exists()
    assert [move.number for move in registry.alias("m", "prod").history()] == [1, 3, None]
    assert (registry.aliases("m"), registry.resolve("m").number) == ({"best": 1}, 2)
    assert register_copy(registry, exported).number == 4


@pytest.mark.parametrize(
    ("ref", "message"),
    [("n:1", "no model 'n'.*has: m"), ("m:2", "no version 2"), ("m@prod", "no alias 'prod'"), ("m:x", "not a model")],
)
def test_a_wrong_reference_says_what_there_is(registry, exported, ref, message):
    register_copy(registry, exported)
    with pytest.raises(UserError, match=message):
        load(ref, registry.store)


@pytest.mark.parametrize("name", ["..", "../outside", "/tmp/outside", "a/b", "a\\b", ".hidden", "m\n"])
def test_names_cannot_reach_outside_the_store(registry, exported, name, tmp_path):
    register_copy(registry, exported)
    with pytest.raises(UserError, match="cannot name"):
        import_model(registry, str(exported), name)
    with pytest.raises(UserError, match="cannot name"):
        registry.set_alias("m:1", name)
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_an_import_cannot_reach_outside_its_folder(registry, exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "edited")
    record = json.loads((folder / "version.json").read_text())
    record["files"]["../outside"] = "0"
    (folder / "version.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match="damaged"):
        import_model(registry, str(folder))


@pytest.mark.parametrize("file", ["weights.safetensors", "model.json"])
def test_a_damaged_file_is_refused(registry, exported, file):
    damaged = registry.payload(register_copy(registry, exported)) / file
    data = damaged.read_bytes()
    damaged.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(UserError, match=f"{file} is damaged: its checksum"):
        load("m:1", registry.store)


def test_export_and_import_keep_the_model_and_its_lineage(trained, registry, exported):
    original = load("gepsan-demo:1", trained[0])
    version = import_model(registry, str(exported), "copy")
    assert import_model(registry, str(exported), "copy") == version
    assert (version.lineage, version.imported_from) == (original.version.lineage, "gepsan-demo:1")
    answers = [
        model.predict(["eggs"], ["Whisk."]) for model in (original, load(str(exported)), load("copy", registry.store))
    ]
    assert answers[0] == answers[1] == answers[2]
    with pytest.raises(UserError, match="not empty"):
        export_model(registry, "copy", str(exported))


def test_candidates_are_distinct_and_keep_to_the_ingredients_first(exported, monkeypatch):
    model = load(str(exported))
    samples = [*["Chop the garlic ."] * 3, "Stir .", "Serve .", "Melt the butter .", "Melt the butter ."]
    monkeypatch.setattr(model.task, "generate", lambda *_: [[Generated("Serve .", samples)]])
    assert model.predict(["butter"], k=5) == [
        "Melt the butter.",
        "Serve.",
        "Stir.",
        "Chop the garlic.",
        "Melt the butter.",
    ]


def test_a_task_without_a_list_of_ingredients_has_no_candidate_put_last(exported, monkeypatch):
    model = load(str(exported))
    for method in "known_ingredients", "unknown_ingredients":
        monkeypatch.setattr(type(model.task), method, getattr(Task, method))
    monkeypatch.setattr(model.task, "generate", lambda *_: [[Generated("eggs", ["Whisk the eggs ."] * 47)]])
    assert model.predict(["eggs"], k=2) == ["Whisk the eggs.", "eggs"]


def test_a_crash_leaves_no_version_and_clean_up_spares_all_that_is_needed(trained, tmp_path, monkeypatch):
    store = shutil.copytree(trained[0], tmp_path / "store")
    registry = Registry(store)
    with monkeypatch.context() as patch:
        patch.setattr(Version, "create", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            register_copy(registry, store / "exported", name="gepsan-demo")
    assert registry.numbers("gepsan-demo") == [1]
    assert clean(store) == []

    for file in store.rglob("*"):
        os.utime(file, (0, 0))
    before = set(store.rglob("*"))
    listed = clean(store, dry_run=True)
    assert set(store.rglob("*")) == before
    assert clean(store) == listed
    assert [item.reason for item in listed] == [
        "belongs to no version",
        *["neither the last nor the best checkpoint"] * 2,
    ]
    assert load("gepsan-demo@best", store).predict(["eggs"], k=1)
    assert train_tiny(store, trained[1], name="run", **{"train.epochs": 4}).step == 8


@pytest.fixture(params=["folder", "seaweedfs"])
def shared_store(request, tmp_path):
    if request.param == "folder":
        yield str(tmp_path)
    else:
        with seaweed_server(tmp_path) as server:
            yield f"{server.new_bucket()}/store"


def test_eight_processes_at_once_get_eight_versions(shared_store, exported):
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(8)
    rivals = [
        context.Process(target=register_when_all_are_ready, args=(ready, shared_store, exported, float(value)))
        for value in range(8)
    ]
    for rival in rivals:
        rival.start()
    for rival in rivals:
        rival.join()
    assert [rival.exitcode for rival in rivals] == [0] * 8
    models = [load(f"m:{number}", shared_store) for number in range(1, 9)]
    assert sorted(model.version.score.value for model in models) == [*range(8)]
    assert Registry(shared_store).resolve("m@best").score.value == 0
