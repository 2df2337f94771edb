import json
import os
import shutil

import numpy as np
import pyarrow.parquet as pq
import pysubs2
import pytest

from raycipe.cluster import actors
from raycipe.data.dataset import load_dataset
from raycipe.errors import Superseded, UserError, WorkersDied
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.score import score
from raycipe.inference import describe, models, stages
from raycipe.inference.cache import Track
from raycipe.inference.features import cached_features
from raycipe.inference.infer import TooManyFailures
from raycipe.inference.output import OutputFolder
from raycipe.serving.model import load
from raycipe.storage.fence import Fenced
from raycipe.storage.location import locate
from raycipe_models.encoders.hashing import HashingFrameEncoder
from raycipe_models.records import Cue, from_table
from tests.support.archives import records, run_infer, spans, svpc_on_feature_files
from tests.support.commands import run, run_json
from tests.support.footage import ruin_sound, scenes, tone, write_video
from tests.support.real_data import real
from tests.support.training import train_tiny


def test_the_command_gives_timed_steps_captions_and_next_steps(store, videos, out, capsys):
    words = ["infer", "--store", store, "--videos", videos, "--out", out, "--model", "gepsan@latest"]
    words += ["--encoder", "hashing", "--workers", 0]
    answer = run_json(capsys, *words)
    assert (answer["done"], answer["skipped"], answer["failed"], answer["models"]) == (2, 0, [], ["gepsan:1"])
    first = records(out)["a.mp4"]
    assert (first["path"], first["duration"], first["boundaries"]) == (str(videos / "a.mp4"), 9, "detected")
    assert spans(first) == [(0, 4), (4, 9)]
    assert [model["ref"] for model in first["models"]] == ["gepsan:1"]
    for step in first["steps"]:
        assert step["caption"]
        assert step["next"]
        assert 0.5 <= step["confidence"] <= 1
    folder = OutputFolder.find(out)
    assert list(folder.thumbnails(next(folder.results()))) == [0, 1]
    printed = run(capsys, *words)
    assert "0 done, 2 done before" in printed.out
    assert "demo model" in printed.err
    assert "fps: Input should be greater than 0" in run(capsys, *words, "--fps", 0, code=2).err


def test_running_again_does_only_new_and_changed_files(store, videos, out):
    run_infer(store, videos, out)
    write_video(videos / "b.mkv", scenes(4))
    write_video(videos / "c.avi", scenes(1))
    again = run_infer(store, videos, out)
    assert (again.done, again.skipped, again.frames) == (2, 1, 8 + 2)
    assert records(out)["b.mkv"]["duration"] == 4
    (videos / "a.json").write_text('{"steps": [[1, 2]]}')
    again = run_infer(store, videos, out)
    assert (again.done, again.frames) == (1, 0)
    assert spans(records(out)["a.mp4"]) == [(1, 2)]
    (videos / "c.avi").write_bytes(b"")
    assert len(run_infer(store, videos, out).failed) == 1
    assert sorted(records(out)) == ["a.mp4", "b.mkv"]


def test_another_model_is_never_mixed_in_and_reuses_the_features(store, videos, out):
    run_infer(store, videos, out)
    before = records(out)
    both = ("svpc@latest", "gepsan@latest")
    with pytest.raises(UserError, match=r"model was gepsan:1 .* now svpc:1 .*--overwrite"):
        run_infer(store, videos, out, *both, whisper=False)
    with pytest.raises(UserError, match="min_step was 3"):
        run_infer(store, videos, out, min_step=5)
    assert records(out) == before
    again = run_infer(store, videos / "a.mp4", out, *both, whisper=False, overwrite=True)
    assert (again.done, again.frames) == (1, 0)
    (record,) = records(out).values()
    assert [(m["ref"], m["writes"]) for m in record["models"]] == [("svpc:1", ["caption"]), ("gepsan:1", ["next"])]
    assert [step["next"] for step in record["steps"]] == [step["next"] for step in before["a.mp4"]["steps"]]


def test_a_folder_of_the_users_is_not_taken_over(store, videos, out):
    (out / "results").mkdir(parents=True)
    (out / "results/mine.txt").touch()
    with pytest.raises(UserError, match="not written by"):
        run_infer(store, videos, out, overwrite=True)
    assert (out / "results/mine.txt").exists()


def test_bad_files_are_listed_while_the_rest_finish(store, videos, out):
    (videos / "empty.mp4").touch()
    (videos / "text.webm").write_text("nothing to see")
    write_video(videos / "sound.mov", [], sound=tone(1))
    cut = write_video(videos / "cut.mkv", scenes(*[1] * 90, rate=2), rate=2)
    os.truncate(cut, cut.stat().st_size * 2 // 3)
    with pytest.raises(TooManyFailures, match="4 of 6 videos failed") as raised:
        run_infer(store, videos, out)
    assert sorted(records(out)) == ["a.mp4", "b.mkv"]
    again = run_infer(store, videos, out, max_failed=0.7)
    assert again.failed == raised.value.inference.failed == list(OutputFolder.find(out).failures())
    for failure, reason in zip(again.failed, ["truncated", "empty", "sound only", "cannot be decoded"], strict=True):
        assert reason in failure.reason
    write_video(videos / "empty.mp4")
    assert run_infer(store, videos, out).done == 1
    assert len(list(OutputFolder.find(out).failures())) == 3


def test_a_model_that_fails_on_one_video_stops_no_other(store, videos, out, monkeypatch):
    write = describe.watch
    monkeypatch.setattr(describe, "watch", lambda *given: write(*given) if len(given[2]) == 1 else 1 / 0)
    found = run_infer(store, videos, out)
    assert found.done == 1
    assert "ZeroDivisionError" in found.failed[0].reason


def test_no_video_is_an_error(store, tmp_path, out):
    (tmp_path / "notes.doc").touch()
    for place in (tmp_path, tmp_path / "nowhere", tmp_path / "notes.doc"):
        with pytest.raises(UserError, match="no video found"):
            run_infer(store, place, out)
    assert not out.exists()


def test_any_name_and_equal_names_in_every_export(store, tmp_path, out):
    names = [
        "one/tea.mp4",
        "two/tea.mp4",
        "two/tea.MOV",
        "-a b#?%20&[*]'\"\n<b>.MKV",
        "日本/é:😀.AVI",
        "x" * 250 + ".mp4",
    ]
    for name in names:
        write_video(tmp_path / "in" / name, scenes(0.3))
    names.append(os.fsdecode(b"caf\xe9.mp4"))
    try:
        shutil.copy(tmp_path / "in" / names[0], tmp_path / "in" / names[-1])
    except OSError:  # macOS takes only UTF-8 names
        names.pop()
    (tmp_path / "in/one/._tea.mp4").write_bytes(b"shadow")
    found = run_infer(store, tmp_path / "in", out, exports=["parquet", "vtt", "markdown", "youcook2"])
    assert (found.failed, sorted(records(out))) == ([], sorted(names))
    assert all(len(record["steps"]) == 1 for record in records(out).values())
    assert len(pq.read_table(found.exports["parquet"])) == len(names)
    assert len(list((out / "exports/vtt").iterdir())) == len(names)
    assert not any("<b>" in page.read_text() for page in (out / "exports/md").iterdir())
    ids = json.loads((out / "exports/youcook2.json").read_text())["results"]
    assert len(ids) == len(names)
    assert {"one/tea", "two/tea.mp4", "é:😀"} <= ids.keys()
    assert run_infer(store, tmp_path / "in", out).skipped == len(names)


def test_exports_hold_the_results_and_can_be_asked_for_later(store, videos, out, tmp_path):
    run_infer(store, videos, out)
    exports = run_infer(store, videos, out, exports=["parquet", "vtt", "markdown", "youcook2"]).exports
    steps = records(out)["a.mp4"]["steps"]
    row = pq.read_table(exports["parquet"]).to_pylist()[0]
    assert (row["steps"], row["models"]) == (steps, ["gepsan:1"])
    subtitles = next((out / "exports/vtt").glob("a-*")).read_text()
    cues = [(cue.start, cue.end, cue.plaintext) for cue in pysubs2.SSAFile.from_string(subtitles)]
    assert [cue[:2] for cue in cues] == [(0, 4000), (4000, 9000)]
    assert cues[1][2] == steps[1]["caption"]
    for text in (
        subtitles,
        next((out / "exports/md").glob("a-*")).read_text(),
        locate(exports["youcook2"]).read_bytes().decode(),
    ):
        assert "gepsan:1" in text
    truth = tmp_path / "truth.csv"
    truth.write_text(f'video,start,end,sentence\na,4.5,9,"{steps[1]["caption"]}"\n')
    for predictions in (exports["youcook2"], out):
        metrics = score(predictions, truth, protocol="step", scoring=Scoring(meteor=False)).metrics
        assert (metrics["rouge_l"], metrics["step_recall"]) == (pytest.approx(100), 100)
    write_video(videos / "c.mp4")
    run_infer(store, videos, out)
    assert len(pq.read_table(exports["parquet"])) == 3


def test_a_manifest_gives_steps_and_ingredients(store, videos, out):
    manifest = videos.parent / "lists/all.csv"
    manifest.parent.mkdir()
    manifest.write_text(
        "Path;Start;End;Ingredients\n../videos/a.mp4;5;0:20;\n../videos/a.mp4;0;1,5;eggs, salt\n"
        f"../videos/a.mp4;30;40;\n{videos}/b.mkv;;;\ngone.mp4;;;\n"
    )
    (videos / "b.ingredients.txt").write_text("2 cups flour\n\nmilk\n")
    (failure,) = run_infer(store, manifest, out).failed
    assert "does not exist" in failure.reason
    first, second = records(out).values()
    assert (spans(first), first["boundaries"]) == ([(0, 1.5), (5, 9)], "given")
    assert (first["ingredients"], first["ingredients_source"]) == (["eggs", "salt"], "given")
    assert "1 of its 3 given steps start after its end" in first["notes"][0]
    assert (second["boundaries"], second["ingredients"]) == ("detected", ["2 cups flour", "milk"])


def test_a_faulty_sidecar_fails_its_video_alone(store, videos, out):
    (videos / "a.json").write_text('{"steps": [[5, 2]]}')
    (videos / "b.json").write_text('{"title": "from a photo library"}')
    (videos / "b.srt").write_text("not subtitles")
    (failure,) = run_infer(store, videos, out).failed
    assert "a.json" in failure.reason
    assert [note.split()[0] for note in records(out)["b.mkv"]["notes"]] == ["b.json", "its", "no"]


def test_chapters_are_steps_unless_the_folder_was_begun_without_them(store, videos, out, tmp_path):
    chapters = [{"start_time": 0, "end_time": 2.5, "title": "Chop"}, {"start_time": 2.5, "end_time": 9, "title": "Fry"}]
    for name, duration in ("a", 9), ("b", 300):
        (videos / f"{name}.info.json").write_text(json.dumps({"duration": duration, "chapters": chapters}))
    run_infer(store, videos, out)
    whole, cut = records(out).values()
    assert (spans(whole), "a.info.json" in whole["notes"][0]) == ([(0, 2.5), (2.5, 9)], True)
    assert (cut["boundaries"], "chapters were not used" in cut["notes"][0]) == ("detected", True)

    run_infer(store, videos, tmp_path / "without", chapters=False)
    assert run_infer(store, videos, tmp_path / "without").skipped == 2
    assert records(tmp_path / "without")["a.mp4"]["boundaries"] == "detected"


def test_speech_comes_from_subtitles_else_from_whisper(store, videos, out, monkeypatch):
    class Listener:
        def __init__(self, name, device):
            pass

        def hear(self, chunk):
            return [Cue(chunk.start + 1, chunk.start + 2, f"chunk{chunk.number}")] * bool(len(chunk.samples))

    monkeypatch.setattr(stages, "Transcriber", Listener)
    (videos / "a.en.vtt").write_text("WEBVTT\n\n00:05.000 --> 00:07.000\nNow the salt\n")
    write_video(videos / "c.mp4", scenes(20, 20, rate=2), rate=2, sound=tone(40))
    ruin_sound(write_video(videos / "d.mp4", sound=tone(2)))
    run_infer(store, videos, out, "svpc@latest", encoder=None)
    assert "speech may be missing" in records(out)["d.mp4"]["notes"][0]
    heard = {name: (r["speech"], [step["transcript"] for step in r["steps"]]) for name, r in records(out).items()}
    assert heard == {
        "a.mp4": ("subtitles", [None, "Now the salt"]),
        "b.mkv": ("none", [None]),
        "c.mp4": ("whisper", ["chunk0", "chunk1"]),
        "d.mp4": ("none", [None]),
    }


def test_any_number_of_steps(store, tmp_path, out):
    video = write_video(tmp_path / "long.mp4", scenes(*[3] * 70, rate=2), rate=2)
    run_infer(store, video, out, "svpc@latest", "gepsan@latest", whisper=False, k=1)
    record = records(out)["long.mp4"]
    assert spans(record) == [(3 * index, 3 * index + 3) for index in range(70)]
    assert all(len(step["next"]) == 1 for step in record["steps"])
    assert len(list((out / "thumbnails").glob("*/*.jpg"))) == 24


def test_training_and_inference_see_identical_features(store, tmp_path, out):
    run_infer(
        store, write_video(tmp_path / "v0.mp4", scenes(2, 3)), out, cache=tmp_path / "cache", subtitle_tracks=False
    )
    (track,) = (tmp_path / "cache").glob("*/*")
    features = cached_features(Track(locate(track)), 2).features
    trained = (
        video for piece in load_dataset("filmed", store).pieces("train") for video in from_table(piece.read(["video"]))
    )
    steps = next(video.steps for video in trained if video.id == "v0")
    for step in steps:
        np.testing.assert_array_equal(step.streams["video"], features.step_rows(step.start, step.end))


def test_a_model_of_other_features_is_refused_video_and_takes_files(store, videos, tmp_path, out):
    model = svpc_on_feature_files(store, 6)
    with pytest.raises(UserError, match="cannot make those from video"):
        run_infer(store, videos, out, model, encoder=None)
    with pytest.raises(UserError, match="do the same work"):
        run_infer(store, videos, out, model, "svpc@latest")
    assert not out.exists()
    rows = np.repeat(np.eye(6)[:2], [8, 12], axis=0)
    arrays = {"whole": rows, "pair_resnet": rows[:, :4], "pair_bn": rows[:, 4:], "narrow": rows[:, :3]}
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)
    (failure,) = run_infer(store, None, out, model, encoder=None, features=tmp_path, fps=2).failed
    assert "3 wide" in failure.reason
    assert {name: spans(record) for name, record in records(out).items()} == {
        "whole.npy": [(0, 4), (4, 10)],
        "pair.npy": [(0, 4), (4, 10)],
    }


def test_a_dry_run_estimates_and_leaves_nothing(store, tmp_path, out):
    video = write_video(tmp_path / "in/0.mp4", scenes(20, 20, 20, rate=2), rate=2)
    for index in range(1, 8):
        shutil.copy(video, video.with_stem(str(index)))
    estimate = run_infer(store, video.parent, out, dry_run=True, limit=7, cache=tmp_path / "cache").estimate
    assert (estimate.videos, estimate.timed) == (7, 3)
    assert estimate.video_seconds == pytest.approx(7 * 60, rel=0.02)
    assert estimate.seconds is not None
    assert not out.exists()
    assert not list((tmp_path / "cache").rglob("*.npz"))


def test_a_damaged_cache_is_made_again(store, videos, tmp_path):
    cache = tmp_path / "cache"
    run_infer(store, videos, tmp_path / "first", cache=cache)
    for part in cache.rglob("*.npz"):
        os.truncate(part, 100)
    assert run_infer(store, videos, tmp_path / "second", cache=cache).frames == 18 + 6
    assert records(tmp_path / "second") == records(tmp_path / "first")


def test_repeated_tasks_and_dead_workers_change_nothing(store, videos, tmp_path, monkeypatch):
    def unreliable(stages, messages):
        for message in run_here(stages, messages):
            yield from (message, message)
            raise WorkersDied("gone")

    write_video(videos / "long.mp4", scenes(30, 40, rate=2), rate=2)
    run_infer(store, videos, tmp_path / "calm", cache=tmp_path / "one")
    run_here = actors.run_here
    monkeypatch.setattr(actors, "run_here", unreliable)
    assert run_infer(store, videos, tmp_path / "rough", cache=tmp_path / "two", limit=2).done == 2
    with pytest.raises(WorkersDied, match=r"no further than .*long\.mp4"):
        run_infer(store, videos, tmp_path / "rough", cache=tmp_path / "two")
    monkeypatch.undo()
    assert run_infer(store, videos, tmp_path / "rough", cache=tmp_path / "two").frames == 140 - 64
    assert records(tmp_path / "rough") == records(tmp_path / "calm")


def test_a_newer_job_stops_an_older_one(store, videos, out, monkeypatch):
    def overtaken(stages, messages):
        Fenced(locate(out)).claim({})
        return run_here(stages, messages)

    run_here = actors.run_here
    monkeypatch.setattr(actors, "run_here", overtaken)
    with pytest.raises(Superseded):
        run_infer(store, videos, out)
    assert not records(out)


def test_an_older_job_is_stopped_before_its_results_are_cleared(store, videos, out, monkeypatch):
    def watched(self, job, *, afresh):
        stopped.append(Fenced(self.root, 1).is_superseded())
        begin(self, job, afresh=afresh)

    run_infer(store, videos, out, limit=1)
    begin, stopped = OutputFolder.begin, []
    monkeypatch.setattr(OutputFolder, "begin", watched)
    run_infer(store, videos, out, limit=1, seed=1, overwrite=True)
    assert stopped == [True]


def test_a_new_id_is_a_change_and_a_default_spelled_out_is_none(store, videos, out):
    manifest = videos / "all.csv"
    for id_ in ("old", "new"):
        manifest.write_text(f"path,id\nb.mkv,{id_}\n")
        run_infer(store, manifest, out)
        assert list(records(out)) == [id_]
    assert run_infer(store, manifest, out, min_step=3, sensitivity=1).skipped == 1


def test_an_encoder_that_fails_on_one_video_stops_no_other(store, videos, out, tmp_path, monkeypatch):
    encode = HashingFrameEncoder._encode_frames
    monkeypatch.setattr(HashingFrameEncoder, "_encode_frames", lambda *a: 1 / 0 if len(a[1]) == 18 else encode(*a))
    (failure,) = run_infer(store, videos, out, cache=tmp_path / "cache").failed
    assert "ZeroDivisionError" in failure.reason
    assert list(records(out)) == ["b.mkv"]


def test_a_model_that_writes_no_captions_says_so(store, videos, out, caplog):
    options = {"register": "baseline", "train.max_steps": 2, "model.streams": ["video"]}
    model = train_tiny(store, load_dataset("filmed", store), "sener-yao", **options).model
    run_infer(store, videos / "b.mkv", out, model, encoder=None)
    assert records(out)["b.mkv"]["models"][0]["writes"] == ["next"]
    assert "writes no captions" in caplog.text


def test_speech_features_from_files_are_refused(store, videos, out, monkeypatch):
    model = load("svpc@latest", store)
    streams = model.task.assets.streams
    streams["speech"] = streams["speech"].model_copy(update={"encoder": None})
    monkeypatch.setattr(models, "load_all", lambda *_: [model])
    with pytest.raises(UserError, match="speech features that came as files"):
        run_infer(store, videos, out, "svpc@latest", whisper=False)


def test_real_clips_from_s3_to_s3(store, bucket, out):
    clips = real("cooking_videos")
    for clip in sorted(clips.glob("*_2.mp4"))[:3]:
        (locate(bucket) / f"in/{clip.name}").write_bytes(clip.read_bytes())
    (locate(bucket) / "in/cucumber_raita_2.json").write_bytes(b'{"ingredients": ["cucumber"]}')
    job = (store, f"{bucket}/in", f"{bucket}/out")
    assert run_infer(*job, cache=f"{bucket}/cache", exports=["parquet"]).frames == 30
    found = records(f"{bucket}/out")
    assert [spans(record) for record in found.values()] == [[(0, 5)]] * 3
    assert found["cucumber_raita_2.mp4"]["ingredients"] == ["cucumber"]
    assert run_infer(*job, cache=f"{bucket}/cache").skipped == 3
