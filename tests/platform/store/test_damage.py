"""Damage is noticed, harms only its own item, and goes away when the message is followed."""

from unittest import mock

import numpy as np
import pytest

from raycipe import Registry, UserError, clean, load, load_dataset
from raycipe.data.preparation.encoding import ShardEncoder
from raycipe.formats.results import OutputRecord, VideoResult
from raycipe.inference.cache import About, DamagedCache, pack, unpack
from raycipe.runs.recording import read_metrics
from raycipe.runs.run import Run
from raycipe.serving.bank import bank_vectors
from raycipe.storage.location import locate
from raycipe.storage.store import open_store
from raycipe.sweeps.records import Trial
from raycipe_models.encoders.hashing import HashingEncoder
from tests.support.commands import run, run_json
from tests.support.datasets import prepare_files, records_of, sample_dataset
from tests.support.moments import age, flip, truncate
from tests.support.registering import register_copy
from tests.support.training import train_tiny


@pytest.fixture
def source(tmp_path):
    (tmp_path / "r.jsonl").write_text('{"ingredients": ["egg"], "directions": ["Beat it.", "Fry it."]}')
    return tmp_path / "r.jsonl"


@pytest.mark.parametrize("damage", [truncate, lambda file: file.unlink()], ids=["truncated", "gone"])
@pytest.mark.parametrize("pattern", ["*/train-*", "*/counts.json", "*/ids.bin", "manifest.json"])
def test_preparing_again_repairs_a_dataset(tmp_path, pattern, damage):
    before = sample_dataset(tmp_path, 6, name="d", shard_size=2)
    damage(next((tmp_path / "datasets/d").glob(pattern)))
    after = sample_dataset(tmp_path, 6, name="d", shard_size=2)
    assert (after.damaged_files(), after.manifest.fingerprint) == ([], before.manifest.fingerprint)


def test_a_repair_that_gives_other_numbers_changes_nothing(source, tmp_path):
    before = prepare_files(tmp_path / "store", source, name="d")
    truncate(next(tmp_path.glob("store/datasets/d/*/train-*")))
    files = set(tmp_path.rglob("*"))
    with (
        mock.patch.object(HashingEncoder, "_encode", lambda _, texts: np.ones((len(texts), 64), np.float32)),
        pytest.raises(UserError, match="another --name"),
    ):
        prepare_files(tmp_path / "store", source, name="d")
    assert (set(tmp_path.rglob("*")), load_dataset("d", tmp_path / "store")) == (files, before)


@pytest.mark.parametrize(("pattern", "text"), [("train*.parquet", b"Fry it"), ("staged.json", b"hashing")])
def test_damaged_staged_files_are_made_again(source, tmp_path, pattern, text):
    with mock.patch.object(ShardEncoder, "__call__", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        prepare_files(tmp_path / "store", source)
    flip(next(tmp_path.glob(f"store/datasets/*/*/staging/{pattern}")), text)
    (record,) = records_of(prepare_files(tmp_path / "store", source)).values()
    assert record.steps[1].sentence == "Fry it."


def test_a_flipped_letter_is_noticed_and_a_lost_index_only_costs_time(source, tmp_path, caplog):
    dataset = prepare_files(tmp_path / "store", source, name="d")
    flip(next(tmp_path.glob("store/datasets/d/*/counts.json")), b"Fry")
    with pytest.raises(UserError, match="Repeat the command"):
        dataset.counts()
    truncate(next(tmp_path.glob("store/datasets/d/*/ids.bin")))
    assert len(dataset.select(list(records_of(dataset)))) == 1
    flip(tmp_path / "store/datasets/d/manifest.json", b"hashing")
    load_dataset("d", tmp_path / "store")
    assert "manifest.json has changed" in caplog.text
    assert prepare_files(tmp_path / "store", source, name="d").manifest.options == dataset.manifest.options


@pytest.mark.parametrize(
    "record",
    [
        Trial(id=0, params={"model.shape": "fried"}, run="r"),
        OutputRecord(models=[], settings={"encoder": "fried"}, exports=[]),
        VideoResult(
            **{"path": "fried.mp4", "name": "a", "duration": 1, "steps": [], "left_out": [(0, 1)], "ingredients": []},
            **{"boundaries": "given", "ingredients_source": "none", "speech": "none", "notes": [], "models": []},
            fingerprint="",
        ),
    ],
    ids=lambda record: type(record).__name__,
)
def test_a_changed_record_that_cannot_be_made_again_draws_a_warning(record, tmp_path, caplog):
    record.write(file := locate(tmp_path / "record.json"))
    assert (type(record).read(file), caplog.text) == (record, "")
    flip(file.path, b"fried")
    assert type(record).read(file) != record
    assert "record.json has changed" in caplog.text


def test_one_damaged_record_stops_no_other(store, capsys):
    for path in (
        "models/m/versions/000001.json",
        "runs/r1/run.json",
        "runs/r2/status.json",
        "datasets/d/manifest.json",
    ):
        truncate(store / path)
    age(store)
    assert clean(store) == []
    assert [each["run"] for each in run_json(capsys, "runs", "list")["runs"]] == ["r2"]
    assert [each["model"] for each in run_json(capsys, "models", "list")["models"]] == ["m:2"]
    assert register_copy(Registry(), "export1", value=99.0).ref == "m:3"
    assert "--force" in run(capsys, "models", "delete", "m:1", code=2).err
    assert run_json(capsys, "models", "delete", "m:1", "--force") == {"deleted": "m:1"}
    assert [item.reason for item in clean(store)] == ["belongs to no version"]
    assert load("m@best").ref == "m:2"


def test_a_damaged_alias_can_be_set_again(store):
    truncate(max(store.glob("models/m/aliases/best/*")))
    with pytest.raises(UserError, match="set it again"):
        load("m@best")
    Registry().set_alias("m:2", "best")
    assert load("m@best").ref == "m:2"


def test_repeating_a_run_mends_its_log_and_its_version(store):
    for file in (store / "runs/r1/metrics.jsonl", Registry().payload(Registry().resolve("m:1")).path / "model.json"):
        truncate(file)
    settings = {"name": "r1", "register": "m", "seed": 1, "validation.generate": False}
    for steps in (1, 2):
        train_tiny(store, load_dataset("d"), **settings, **{"train.max_steps": steps})
    assert load("m:1").ref == "m:1"
    assert read_metrics(Run.named("r1", open_store()))[-1]["step"] == 2


@pytest.mark.parametrize("pattern", ["*.safetensors", "bank.json"])
def test_a_damaged_bank_is_built_again(store, pattern):
    dataset = load_dataset("d")
    arguments = (dataset, dataset.manifest.streams["text"], dataset.manifest.streams["text"], 5, open_store())
    before = bank_vectors(*arguments)
    truncate(next(store.glob(f"banks/*/{pattern}")))
    np.testing.assert_array_equal(bank_vectors(*arguments), before)


def test_no_flipped_byte_in_a_cache_part_gets_through(tmp_path):
    rows, file = np.arange(4, dtype=np.float32).reshape(2, 2), tmp_path / "part.npz"
    whole = pack(About(), {"rows": rows})
    for position in range(len(whole)):
        file.write_bytes(whole[:position] + bytes([whole[position] ^ 0x81]) + whole[position + 1 :])
        try:
            np.testing.assert_array_equal(unpack(locate(file))[1]["rows"], rows)
        except DamagedCache:
            assert not file.exists()
