"""What needs no trained model."""

import numpy as np
import pytest

from raycipe.errors import UserError
from raycipe.inference.archive import Archive
from raycipe.inference.frame_classifier import COOKING, NOT_COOKING, FrameClassifier, ingredient_prompt
from raycipe.inference.given import Given, read_sidecar
from raycipe.inference.pipeline import Backlog, Pools
from raycipe.storage.location import locate
from raycipe_models.encoders.hashing import HashingEncoder
from tests.support.video_files import write

STEPS = ((0, 12.5), (70, 80))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", {"steps": [{"start": "1:10", "end": 80}, {"Start": 0, "End": 12.5}]}),
        ("a.json", {"timestamps": STEPS}),
        ("a.json", {"annotations": [{"segment": step} for step in STEPS]}),
        ("a.steps.json", STEPS),
        ("a.csv", "\ufeffMy steps\r\nStart time;End time\r\n0;12,5\r\n\r\n1:10;1:20\r\n"),
    ],
)
def test_sidecars(tmp_path, name, content):
    assert read_sidecar(locate(write(tmp_path / name, content))) == Given(STEPS)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_ingredient_a_line(tmp_path, end):
    (file := tmp_path / "a.ingredients.txt").write_bytes(f"olive oil{end}eggs, beaten{end}".encode())
    assert read_sidecar(locate(file)).ingredients == ("olive oil", "eggs, beaten")


@pytest.mark.parametrize("content", ["", "{", {"steps": "all"}, {"steps": [[1]]}, {"steps": [{"start": 1}]}, [[-1, 2]]])
def test_a_faulty_sidecar_is_named(tmp_path, content):
    with pytest.raises(UserError, match=r"a\.json"):
        read_sidecar(locate(write(tmp_path / "a.json", content)))


@pytest.mark.parametrize("source", ["", "list.txt", "list.jsonl"])
def test_each_video_gets_the_files_beside_it(tmp_path, source):
    names = ["a.mp4", "a.2.mp4", "sub/a.mp4"]
    for name in [*names, "a.JSON", "a.info.json", "a.2.srt", "a.de.srt", "a.en.srt", "sub/a.mp4.ingredients.txt"]:
        write(tmp_path / name, "")
    write(tmp_path / "list.txt", "\r\n".join(names))
    write(tmp_path / "list.jsonl", "\n".join(f'{{"video": "{name}"}}' for name in names * 2))
    found = {
        video.name: [file.name for file in (*video.sidecars, video.subtitles) if file]
        for video in Archive(locate(tmp_path / source), "videos")
    }
    assert found == {"a.mp4": ["a.JSON", "a.en.srt"], "a.2.mp4": ["a.2.srt"], "sub/a.mp4": ["a.mp4.ingredients.txt"]}


def test_the_lens_tells_cooking_and_ingredients_by_likeness(tmp_path):
    encoder, names = HashingEncoder(), ["rice", "eggs", "tofu"]
    classifier = FrameClassifier.of(encoder, names, locate(tmp_path))
    assert classifier.cooking(encoder.encode([COOKING[3], NOT_COOKING[3]])).round().tolist() == [1, 0]
    clips = [encoder.encode([ingredient_prompt(name)] * 2) for name in ("tofu", "rice", "tofu")]
    assert classifier.guess_ingredients(clips) == ["tofu", "rice"]
    encoder.encode = None
    np.testing.assert_array_equal(FrameClassifier.of(encoder, names, locate(tmp_path)).scenes, classifier.scenes)


@pytest.mark.parametrize(("workers", "gpus", "cpus"), [(1, 0, 1), (2, 0, 2), (64, 0, 64), (1, 1, 1), (4, 1, 48)])
@pytest.mark.parametrize("to_decode", [1, 500, 1000])
def test_the_pools_fit_where_the_workers_do(workers, gpus, cpus, to_decode):
    pools = Pools.for_workers(workers, gpus, cpus, Backlog(1000, to_decode=to_decode))
    assert sum(pool.size * pool.cpus for pool in vars(pools).values()) <= cpus
    assert sum(pool.size * pool.gpus for pool in vars(pools).values()) <= workers * gpus
    assert (pools.decode.gpus, pools.encode.gpus > 0.5) == (0, bool(gpus))
    assert pools.encode.size == min(workers, to_decode)
