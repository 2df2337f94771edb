from unittest import mock

import numpy as np
import pytest

from raycipe.data.preparation import encoding
from raycipe.data.preparation import prepare as preparation
from raycipe.data.readers.video_files import VideoFiles
from raycipe.errors import UserError
from raycipe.media.decoder import Decoder
from raycipe.media.features import video_features
from raycipe.storage.location import FileInfo, locate
from raycipe_models.encoders.loading import reload_frame_encoder
from raycipe_models.records import Cue
from tests.support.commands import run
from tests.support.datasets import prepare_files, records_of
from tests.support.footage import scenes, write_video
from tests.support.video_files import write

TABLE = """video,start,end,sentence,split
tea,0,2,boil water,train
tea,2,9,add tea,
tea,20,21,pour,
toast.MKV,0.5,0.6,toast bread,val
broken,0,1,crack eggs,test
short,30,40,wait,test
absent,0,1,chop,train
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("kitchen") / "steps.csv", TABLE).parent
    write_video(folder / "tea.mp4", scenes(2, 3))
    write(folder / "tea.en.srt", "1\n00:00:00,200 --> 00:00:01,500\nFirst the kettle.\n")
    write_video(folder / "toast.MKV", scenes(1, first=5))
    write_video(folder / "short.mp4", scenes(1))
    write(folder / "broken.mp4", "not a video")
    return folder


@pytest.fixture(scope="module")
def dataset(folder, tmp_path_factory):
    return prepare_files(tmp_path_factory.mktemp("store"), folder / "steps.csv", videos=str(folder), fps=4)


def test_training_gets_the_features_that_inference_makes(folder, dataset):
    stream = dataset.manifest.streams["video"]
    with Decoder() as decoder:
        made = video_features(folder / "tea.mp4", decoder, reload_frame_encoder(stream.encoder), stream.frame_rate)
    videos = records_of(dataset)
    boil, add, pour = videos["tea"].steps
    np.testing.assert_array_equal(boil.streams["video"], made.rows[:8])
    np.testing.assert_array_equal(add.streams["video"], made.step_rows(2, 9))
    assert "video" not in pour.streams
    assert videos["tea"].duration == add.end == pytest.approx(5)
    assert len(videos["toast.MKV"].steps[0].streams["video"]) == 1
    assert (boil.transcript, "speech" in boil.streams, "speech" in add.streams) == ("First the kettle.", True, False)


def test_bad_videos_are_dropped_with_their_reasons(dataset):
    manifest = dataset.manifest
    assert manifest.dropped.counts == {"missing_video": 1, "bad_video": 2}
    broken, short = manifest.dropped.examples["bad_video"]
    assert "broken.mp4: " in broken
    assert "short.mp4: it lasts 1 seconds" in short
    assert manifest.adjusted.counts == {"silent_step": 2, "segment_clipped": 1, "segment_outside_video": 1}
    assert [shard.split for shard in manifest.shards] == ["train", "val"]


def test_videos_beside_a_table_are_found_and_whisper_hears_those_without_subtitles(folder, tmp_path, monkeypatch):
    whisper = mock.Mock()
    whisper.return_value.hear.return_value = [Cue(0.5, 0.6, "Crisp.")]
    monkeypatch.setattr(encoding, "Transcriber", whisper)
    monkeypatch.setattr(preparation, "Transcriber", whisper)
    dataset = prepare_files(tmp_path, folder / "steps.csv", whisper="any", max_seconds=100)
    said = {id_: video.steps[0].transcript for id_, video in records_of(dataset).items()}
    assert said == {"tea": "First the kettle.", "toast.MKV": "Crisp.", "absent": None}
    assert dataset.manifest.streams["video"].frame_rate == 2
    assert dataset.manifest.adjusted.counts["without_video_file"] == 1


def test_a_file_that_cannot_be_read_stops_the_job_and_the_next_run_continues(folder, dataset, tmp_path, monkeypatch):
    options = {"videos": str(folder), "fps": 4}
    with monkeypatch.context() as patch:
        patch.setattr(encoding, "locate", lambda uri: locate(f"{uri}.unmounted"))
        with pytest.raises(UserError, match="Every node must be able to read"):
            prepare_files(tmp_path, folder, **options)
    assert prepare_files(tmp_path, folder, **options).manifest.fingerprint == dataset.manifest.fingerprint


def test_long_videos_get_a_shard_each(folder, tmp_path):
    table = write(tmp_path / "steps.csv", "video,start,end,sentence,split\ntea,0,200,a,train\ntoast,0,200,b,train")
    dataset = prepare_files(tmp_path / "store", table, videos=str(folder))
    assert [shard.procedures for shard in dataset.manifest.shards] == [1, 1]


@pytest.mark.parametrize(
    ("row", "flags", "message"),
    [
        ("coffee", ["--videos", "."], "no file for any record"),
        ("broken", ["--videos", "."], "no usable record was found: 1 bad_video"),
        ("tea", ["--videos", "tea.mp4", "--max-seconds", "2"], "--max-seconds"),
        ("tea", ["--videos", "steps.csv"], "holds no video"),
        ("tea", ["--videos", ".", "--features", "."], "exclude each other"),
        ("tea", ["--whisper"], "--whisper is for video files"),
    ],
)
def test_mistakes_are_named(folder, tmp_path, capsys, monkeypatch, row, flags, message):
    monkeypatch.chdir(folder)
    table = write(tmp_path / "steps.csv", f"video,start,end,sentence\n{row},0,1,stir\n")
    printed = run(capsys, "prepare", "--source", table, "--encoder", "hashing", "--workers", 0, *flags, code=2)
    assert message in printed.err


@pytest.mark.parametrize("names_videos", [True, False])
def test_video_files_take_the_place_of_a_tables_pictures(tmp_path, names_videos):
    table = "video,start,end,sentence,split,image\ntea,0,1,boil water,train,1.jpg\nabsent,0,1,chop,train,2.jpg\n"
    write_video(tmp_path / "tea.mp4", scenes(1))
    options = {"videos": str(tmp_path / "tea.mp4")} if names_videos else {}
    videos = records_of(prepare_files(tmp_path / "store", write(tmp_path / "steps.csv", table), **options))
    has_frames = {id_: "video" in video.steps[0].streams for id_, video in videos.items()}
    assert has_frames == ({"tea": True} if names_videos else {"tea": True, "absent": False})


def test_ids_find_their_files_among_equal_names():
    names = ["tea.mp4", "a/tea.mp4", "a/jam.mov", "b/jam.mov", "b/jam.srt", "b/cre\u0302pe 1.5.avi", "v_x.webm"]
    root = locate("s3://kitchen/clips")
    files = VideoFiles([FileInfo(root / name, 1, 0) for name in names], [root])

    def found(id_):
        return [names.index(file.relative_to(root)) for file in files.find(id_)]

    ids = ["tea", "a\\tea.mp4", "clips/b/jam.mov", "jam", "cr\u00eape 1.5", "x", "c/tea.mp4"]
    assert list(map(found, ids)) == [[0], [1], [3], [2, 3], [5], [6], []]
    assert [files.subtitles(root / name) for name in names[2:4]] == [None, root / "b/jam.srt"]


@pytest.mark.ray
@pytest.mark.slow
def test_actors_decode_videos_from_s3_alike(folder, dataset, bucket, ray_cluster):
    for file in folder.iterdir():
        (locate(bucket) / f"raw/{file.name}").write_bytes(file.read_bytes())
    remote = prepare_files(f"{bucket}/store", f"{bucket}/raw", videos=f"{bucket}/raw", fps=4, workers=1)
    assert remote.manifest.fingerprint == dataset.manifest.fingerprint
    assert remote.manifest.dropped.counts == dataset.manifest.dropped.counts
