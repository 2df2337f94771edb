"""Batch inference on Ray. Starting its actors costs many seconds, so each test checks several things."""

import shutil
import time

import pytest

from raycipe.benchmarks.inference import measure
from raycipe.cluster.actors import Actors, Pool, Stage
from raycipe.inference.work import Message
from raycipe.storage.location import locate
from tests.support.archives import records, run_infer, tiny_gepsan
from tests.support.footage import scenes, write_video
from tests.support.processes import job_until_killed, while_alive

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    tiny_gepsan(store)
    return store


def test_actors_give_what_one_process_gives(ray_cluster, store, bucket, tmp_path):
    write_video(tmp_path / "in/long.mp4", scenes(50, 50, 50, rate=2), rate=2)  # its chunks go to different actors
    write_video(tmp_path / "in/sub/short.webm", scenes(4, 4))
    (tmp_path / "in/empty.avi").touch()
    for info in locate(tmp_path / "in").files():
        (locate(bucket) / info.location.relative_to(locate(tmp_path))).write_bytes(info.location.read_bytes())
    on_ray = run_infer(store, f"{bucket}/in", f"{bucket}/out", cache=f"{bucket}/cache", workers=2)
    here = run_infer(store, f"{bucket}/in", tmp_path / "out", cache=tmp_path / "cache")
    assert (on_ray.done, on_ray.frames, on_ray.failed) == (2, 316, here.failed)
    assert records(f"{bucket}/out") == records(tmp_path / "out")


def test_a_fast_decoder_waits_for_a_slow_encoder(ray_cluster, tmp_path):
    def decoder(device):
        def decode(message):
            for number in range(chunks):
                (tmp_path / str(number)).touch()
                yield Message(None, bytes(10 << 20), frames=number)

        return decode

    def encoder(device):
        def encode(message):
            time.sleep(0.1)
            yield Message(None, len(list(tmp_path.iterdir())) - message.frames)

        return encode

    chunks = 60
    stages = [Stage("decode", decoder, Pool(1, 0.25)), Stage("encode", encoder, Pool(1, 0.5))]
    leads = [message.content for message in Actors(1, 0).run(stages, [Message(None, None)])]
    assert len(leads) == chunks
    assert max(leads) <= 16


def test_after_kill_9_every_video_is_there_once_and_none_is_decoded_again(store, tmp_path):
    first, out, count = write_video(tmp_path / "in/0.mp4", scenes(4, 4)), tmp_path / "out", 30
    for index in range(1, count):
        shutil.copy(first, first.with_stem(str(index)))
    words = ["--store", store, "--videos", first.parent, "--out", out, "--model", "gepsan@latest"]
    with job_until_killed("infer.py", *words, "--encoder", "hashing", "--workers", 1) as job:
        while_alive(job, lambda: len(list(out.glob("results/*.jsonl"))) >= 5)
    finished = {file: file.stat().st_mtime_ns for file in out.glob("results/*.jsonl")}
    assert len(finished) < count
    again = run_infer(store, first.parent, out)
    assert (again.done, again.skipped) == (count - len(finished), len(finished))
    assert again.frames <= 16 * again.done
    assert finished == {file: file.stat().st_mtime_ns for file in finished}
    assert sorted(records(out)) == sorted(f"{index}.mp4" for index in range(count))
    assert len({str(record["steps"]) for record in records(out).values()}) == 1


@pytest.mark.slow
def test_the_benchmark_times_both_sides_and_leaves_nothing(ray_cluster, tmp_path):
    speeds = measure(tmp_path, encoder="hashing", workers=1)
    assert (speeds.frames, speeds.encoder) == (4 * 60, "hashing-frames")
    assert speeds.ratio > 0
    assert not list(tmp_path.iterdir())
