import json
import os
import pickle
from collections import OrderedDict

import h5py
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from raycipe.data.corpus import corpus_of
from raycipe.data.readers import text_features
from raycipe.errors import UserError
from tests.support.datasets import prepare_files, records_of
from tests.support.video_files import write

ROWS = {f"r{index}": np.arange(index, index + 6, dtype=np.float32).reshape(2, 3) for index in range(6)}


def tensors(arrays):
    return {id_: torch.tensor(rows.T.copy()).T for id_, rows in arrays.items()}


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


SAVERS = {
    "a.npz": lambda path, arrays: np.savez(path, **arrays),
    "a.h5": save_hdf5,
    "a.safetensors": lambda path, arrays: save_file(arrays, path),
    "a.pt": lambda path, arrays: torch.save({id_: x.bfloat16() for id_, x in tensors(arrays).items()}, path),
    "tensors.pkl": lambda path, arrays: path.write_bytes(pickle.dumps(OrderedDict(tensors(arrays)))),
    "old.pkl": lambda path, arrays: path.write_bytes(pickle.dumps({k: v.astype(">f2") for k, v in arrays.items()}, 2)),
    "new.pkl": lambda path, arrays: path.write_bytes(pickle.dumps({k: v.copy("F") for k, v in arrays.items()}, 5)),
}


@pytest.fixture
def prepared(tmp_path):
    recipes = [{"id": id_, "split": "train", "directions": ["Chop. Fry.", f"Serve {id_}."]} for id_ in ROWS]
    source = write(tmp_path / "recipes.jsonl", "\n".join(map(json.dumps, recipes)))
    (folder := tmp_path / "features").mkdir()

    def prepare(*shards, kind="a.npz", **options):
        for number, arrays in enumerate(shards):
            SAVERS[kind](folder / f"{number}-{kind}", arrays)
        return prepare_files(tmp_path / "store", source, text_features=str(folder), **options)

    return prepare


def text_rows(dataset):
    return {id_: np.concatenate([s.streams["text"] for s in r.steps]) for id_, r in records_of(dataset).items()}


@pytest.mark.parametrize("kind", SAVERS)
def test_shards_in_any_order_are_opened_once_and_give_each_step_its_row(prepared, kind, monkeypatch):
    opened, open_archive = [], text_features.open_archive
    monkeypatch.setattr(text_features, "open_archive", lambda file: opened.append(file) or open_archive(file))
    shards = [{id_: ROWS[id_] for id_ in ids} for ids in (["r5", "r1"], ["r4", "r2"], ["r3", "r0"])]
    dataset = prepared(*shards, kind=kind, feature_space="univl")
    np.testing.assert_equal(text_rows(dataset), ROWS)
    stream = dataset.manifest.streams["text"]
    assert (stream.encoder, stream.space, stream.mean, len(opened)) == (None, "univl", [4, 5, 6], 3)
    assert corpus_of(dataset).word_vectors is None
    assert dataset.counts().words["Fry"] == 6


def test_records_that_do_not_fit_stop_the_job_or_are_counted(prepared):
    arrays = {id_: ROWS[id_] for id_ in ("r0", "r3", "r4")} | {"r1": np.ones((3, 3))}
    with pytest.raises(UserError, match=r"r1, with 3 rows for 2 steps\); 2 missing_text_features.*--skip-missing"):
        prepared(arrays)
    dataset = prepared(skip_missing_features=True)
    assert list(records_of(dataset)) == ["r0", "r3", "r4"]
    assert dataset.manifest.dropped.counts == {"mismatched_text_features": 1, "missing_text_features": 2}


@pytest.mark.parametrize(
    ("shards", "message"),
    [
        ([{"other": ROWS["r0"]}], "None fits"),
        ([{"r1": ROWS["r1"]}, ROWS], r"1-a.npz\[r1\] is also in .*0-a.npz"),
        ([ROWS | {"r2": np.ones((2, 4))}], r"\[r2\] has width 4"),
        ([ROWS | {"r2": np.full((2, 3), np.nan)}], r"\[r2\] has NaN"),
        ([], "is empty"),
    ],
)
def test_faulty_files_are_named(prepared, shards, message):
    with pytest.raises(UserError, match=message):
        prepared(*shards, skip_missing_features=True)


@pytest.mark.parametrize("name", ["a.pkl", "a.pt"])
def test_a_file_that_holds_code_or_objects_is_refused(prepared, tmp_path, name):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    file = tmp_path / "features" / name
    for value in MakesAFolder(), np.array([None]):
        torch.save({"r0": value}, file) if name == "a.pt" else file.write_bytes(pickle.dumps({"r0": value}))
        with pytest.raises(UserError, match="cannot be read safely"):
            prepared()
    assert not (tmp_path / "made").exists()


def test_text_and_video_files_share_a_space_and_the_control_moves_only_video(tmp_path):
    rows = "".join(f"{id_},{start},{start + 1},stir,train\n" for id_ in ROWS for start in (0, 1))
    table = write(tmp_path / "steps.csv", "video,start,end,sentence,split\n" + rows)
    SAVERS["tensors.pkl"](file := tmp_path / "univl.pkl", ROWS)
    options = {"text_features": str(file), "features": str(file), "feature_space": "univl"}
    control = prepare_files(tmp_path / "store", table, shuffle_features=True, **options)
    assert {name: info.space for name, info in control.manifest.streams.items()} == {"text": "univl", "video": "univl"}
    np.testing.assert_equal(text_rows(control), ROWS)
    steps = [step for video in records_of(control).values() for step in video.steps]
    assert np.mean([np.array_equal(step.streams["text"], step.streams["video"]) for step in steps]) < 0.5

    np.savez(narrow := tmp_path / "narrow.npz", **{id_: rows[:, :2] for id_, rows in ROWS.items()})
    with pytest.raises(UserError, match="cannot share the space"):
        prepare_files(tmp_path / "store", table, **options | {"features": str(narrow)})
    with pytest.raises(UserError, match="Give --text-features"):
        prepare_files(tmp_path / "store", table, feature_space="univl")
