import gzip
import json
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raycipe import Generation, Registry, RunConfig, Scoring, UserError
from raycipe.data.readers.durations import read_durations
from raycipe.errors import shortages_explained
from raycipe.evaluation.prediction_files import read_predictions
from raycipe.formats import files
from raycipe.formats.arrays import BadArray, open_archive, read_npy
from raycipe.formats.files import Nesting
from raycipe.formats.json_stream import json_records
from raycipe.formats.limits import MAX_NESTING, MAX_STEPS
from raycipe.inference.given import read_sidecar
from raycipe.media.subtitles import read_subtitles
from raycipe.storage.configs import read_yaml
from raycipe.storage.location import locate
from tests.support.datasets import prepare_files
from tests.support.disks import small_disk

READERS = [files.read_json, read_sidecar, read_predictions, lambda file: list(json_records(file, bool))]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.text('[]{}"\\a', max_size=12), st.integers(1, 300), st.booleans())
def test_nesting_is_exact_whatever_the_strings_hold_and_wherever_the_text_is_cut(text, size, too_deep):
    depth = MAX_NESTING + too_deep
    data = (f"[{json.dumps(text)}," + "[" * (depth - 1) + json.dumps(text) + "]" * depth).encode()
    nesting, refused = Nesting("it"), False
    try:
        for start in range(0, len(data), size):
            nesting.add(data[start : start + size])
    except UserError:
        refused = True
    assert refused == too_deep


@pytest.mark.parametrize("read", READERS)
def test_deep_and_inflated_json_is_refused(read, tmp_path):
    (tmp_path / "deep.json").write_text('{"a": ' + "[" * 100_000 + "]" * 100_000 + "}")
    (tmp_path / "big.json.gz").write_bytes(gzip.compress(b"{") + gzip.compress(b" " * 2**20) * 3000)
    for name in ("deep.json", "big.json.gz"):
        with pytest.raises(UserError, match="the limit of"):
            read(locate(tmp_path / name))


@pytest.mark.parametrize("number", ["9" * 5000, "1e" + "9" * 20], ids=["long", "large"])
def test_a_number_beyond_the_parser_is_refused(number, tmp_path):
    (tmp_path / "r.json").write_text(f'{{"a": {number}, "directions": ["Stir."]}}')
    with pytest.raises(UserError, match=r"digits in a row|out of range"):
        prepare_files(tmp_path / "store", tmp_path / "r.json")
    (tmp_path / "a.csv").write_text(f"start,end\n0,{number}:00")
    with pytest.raises(UserError, match="line 2"):
        read_sidecar(locate(tmp_path / "a.csv"))


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("a.csv", "video,duration,frames\nv,9.5,", lambda file: read_durations([file])),
        ("a.vtt", "WEBVTT\n\n00:00.000 --> 00:02.000\n&#", read_subtitles),
    ],
)
def test_endless_digits_are_refused(name, text, read, tmp_path):
    (tmp_path / name).write_text(text + "9" * 5000)
    with pytest.raises(UserError, match="number"):
        read(locate(tmp_path / name))


def test_a_file_that_is_read_whole_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_CHARACTERS", 4)
    (tmp_path / "a.json").write_text("[1, 2]")
    with pytest.raises(UserError, match="limit of 4 characters"):
        files.read_json(locate(tmp_path / "a.json"))


def test_an_array_is_refused_by_its_header(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**10, 64)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "a.npy")
    with h5py.File(tmp_path / "a.h5", "w") as archive:
        archive.create_dataset("a", (10**10, 64), "f4", chunks=(1, 64))
    with pytest.raises(BadArray, match="limit of 1 GiB"):
        read_npy(locate(tmp_path / "a.npy"))
    for name in ("a.npz", "a.h5"):
        with open_archive(locate(tmp_path / name)) as archive, pytest.raises(BadArray, match="limit of 1 GiB"):
            archive.read("a")


def test_a_sidecar_has_as_many_steps_as_a_record(tmp_path):
    rows = ["start,end", *(f"{second},{second + 1}" for second in range(MAX_STEPS + 1))]
    (tmp_path / "a.csv").write_text("\n".join(rows[:-1]))
    assert len(read_sidecar(locate(tmp_path / "a.csv")).steps) == MAX_STEPS
    (tmp_path / "a.csv").write_text("\n".join(rows))
    with pytest.raises(UserError, match="limit of 1,000 steps"):
        read_sidecar(locate(tmp_path / "a.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "model: &m {x: *m}",
        "a: " + "[" * 5000,
        "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(9)),
        "seed: " + "9" * 5000,
    ],
    ids=["in itself", "deep", "multiplied", "long number"],
)
def test_yaml_without_end_is_refused(text, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match="limit"):
        read_yaml(str(tmp_path / "a.yaml"))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Generation(samples=10**6),
        lambda: Generation(beam=10**6),
        lambda: Scoring(resamples=10**9),
        lambda: RunConfig.load(overrides={"train.accumulate": 10**6}),
        lambda: RunConfig.load(overrides={"model.layers": 10**6}),
        lambda: RunConfig.load(overrides={"model.width": 10**6}, task="svpc"),
        lambda: Registry().resolve("m:" + "9" * 5000),
    ],
)
def test_huge_settings_are_refused(make):
    with pytest.raises(UserError, match=r"at most|less than or equal|not a model"):
        make()


def test_shortages_come_with_a_remedy(tmp_path):
    with pytest.raises(UserError, match="not enough memory"), shortages_explained():
        np.zeros(2**60, np.uint8)
    with small_disk(tmp_path / "small", 1) as folder, pytest.raises(UserError, match="TMPDIR"), shortages_explained():
        (folder / "a").write_bytes(bytes(2**21))


def test_results_of_a_newer_infer_are_not_scored(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"format_version": 99, "name": "a.mp4", "steps": []}')
    with pytest.raises(UserError, match="upgrade Raycipe"):
        read_predictions(locate(tmp_path))
