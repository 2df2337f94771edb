"""Results and cached features belong to a video, wherever it lies."""

import json
import shutil

import numpy as np
import pytest

from raycipe.inference.archive import _content
from raycipe.inference.config import InferConfig
from raycipe.inference.infer import TooManyFailures, infer
from raycipe.registry.exported import export_model
from raycipe.registry.registry import Registry
from raycipe.storage.location import locate
from tests.support.archives import records, run_infer
from tests.support.footage import scenes, write_video
from tests.support.tiny_encoders import save_two_towers


@pytest.fixture
def archive(tmp_path):
    write_video(tmp_path / "v/a.mp4", scenes(1))
    (tmp_path / "v/a.json").write_text('{"ingredients": ["1)"]}')
    return tmp_path / "v"


@pytest.mark.parametrize("way", ["moved", "copied", "renamed", "moved with an early result"])
def test_a_result_follows_its_video(store, archive, out, way):
    run_infer(store, archive, out, exports=["youcook2", "markdown"])
    now = archive.with_name("elsewhere")
    if way == "copied":
        shutil.copytree(archive, now, copy_function=shutil.copy)
    else:
        archive.rename(now)
    if way == "renamed":
        for file in list(now.iterdir()):
            file.rename(file.with_stem("b"))
    if "early" in way:
        (file,) = (out / "results").iterdir()
        file.write_text(json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "identity"}))
    assert [run_infer(store, now, out).done for _ in range(2)] == [0, 0]
    (video,) = now.glob("*.mp4")
    assert [record["path"] for record in records(out).values()] == [str(video)]
    assert list(json.loads((out / "exports/youcook2.json").read_text())["results"]) == [video.stem]
    assert ["- 1\\)" in page.read_text() for page in (out / "exports/md").iterdir()] == [True]
    assert [len(list((out / folder).iterdir())) for folder in ("results", "thumbnails")] == [1, 1]


def test_a_moved_video_with_a_new_sidecar_is_described_again_from_the_cache(store, archive, out):
    run_infer(store, archive, out)
    now = archive.rename(archive.with_name("elsewhere"))
    (now / "a.json").write_text('{"ingredients": ["tea"]}')
    again = run_infer(store, now, out)
    assert (again.done, again.frames, len(list((out / "results").iterdir()))) == (1, 0, 1)


def test_a_copy_with_another_sidecar_takes_no_result_away(store, archive, out):
    run_infer(store, archive, out)
    copy = shutil.copytree(archive, archive.with_name("copy"))
    (copy / "a.json").write_text('{"ingredients": ["tea"]}')
    assert (run_infer(store, copy, out).done, len(list((out / "results").iterdir()))) == (1, 2)


def test_files_of_one_size_that_begin_alike_are_told_apart(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(bytes(4 << 20) + name.encode())
    assert len(set(map(_content, locate(tmp_path).files()))) == 2


def test_another_video_of_the_same_name_takes_no_result_away(store, archive, out, caplog):
    run_infer(store, archive, out)
    shutil.rmtree(archive)
    write_video(archive.with_name("second") / "a.mp4", scenes(1, first=5))
    assert run_infer(store, archive.with_name("second"), out).done == 1
    assert len(list((out / "results").iterdir())) == 2
    assert "Both results stay" in caplog.text


def test_a_moved_export_is_the_same_model_and_overwriting_spares_other_files(store, archive, out, tmp_path):
    export_model(Registry(store), "gepsan:1", str(tmp_path / "export"))
    run_infer(store, archive, out, str(tmp_path / "export"))
    assert run_infer(store, archive, out, str((tmp_path / "export").rename(tmp_path / "moved"))).skipped == 1
    (out / "results/mine.jsonl").write_text("mine")
    assert run_infer(store, archive, out, k=1, overwrite=True, exports=["parquet"]).done == 1
    assert (out / "results/mine.jsonl").exists()


def test_a_link_has_its_own_neighbours_and_a_broken_one_fails(store, archive, out, tmp_path):
    (links := tmp_path / "links").mkdir()
    (links / "tea.mp4").symlink_to(archive / "a.mp4")
    (links / "tea.json").write_text('{"ingredients": ["tea"]}')
    (links / "gone.mp4").symlink_to("unmounted.mp4")
    run_infer(store, links / "tea.mp4", out)
    assert records(out)["tea.mp4"]["ingredients"] == ["tea"]
    (failure,) = run_infer(store, links, out).failed
    assert "broken link to unmounted.mp4" in failure.reason


def test_each_precision_has_features_of_its_own(store, archive, tmp_path):
    save_two_towers(tmp_path / "encoder", "clip")
    options = {"encoder": str(tmp_path / "encoder"), "cache": tmp_path / "cache", "key_frames": False}
    precisions = ["bfloat16", "float32", "float32"]
    done = [
        run_infer(store, archive, tmp_path / str(n), precision=each, **options) for n, each in enumerate(precisions)
    ]
    assert [inference.frames for inference in done] == [2, 2, 0]


def test_feature_files_are_held_to_the_longest_video(store, out, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((400, 64)))
    config = InferConfig(
        features=tmp_path / "a.npy", out=out, models=["gepsan"], encoder="hashing", workers=0, max_seconds=60
    )
    with pytest.raises(TooManyFailures, match="the limit is 60"):
        infer(config, store)
