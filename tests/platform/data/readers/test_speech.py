from collections import Counter

import pytest

from raycipe.data.readers.base import Unusable
from raycipe.data.readers.speech import attach_speech
from raycipe.errors import UserError
from raycipe.storage.location import locate
from tests.support.real_data import real
from tests.support.video_files import opened, sorted_out, video, write


def attached(path):
    records = [video("-a_1", (0, 1), (2, 2), (3, 4), (5, 6)), Unusable("no_sentences", "b")]
    videos, reasons = sorted_out(attach_speech(iter(records), locate(path)))
    return [step.transcript for step in videos["-a_1"].steps], reasons


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("asr.json", {"-a_1_0": ["Add", " the salt."], "-a_1_1": [" "], "-a_1_3": "Stir.", "-a_1_9": "Bye"}),
        ("asr.csv", "Video;Step;Text\r\n-a_1;3;Stir.\r\n-a_1;0;Add the salt.\r\n-a_1;1;\r\n-a_1;9;Bye\r\n"),
    ],
)
def test_transcripts_go_by_step_index(tmp_path, name, content):
    write(tmp_path / name, content)
    write(tmp_path / "about.json", {"licence": "none"})
    counts = {"silent_step": 1, "step_without_transcript": 1, "transcript_without_step": 1, "no_sentences": 1}
    expected = ["Add the salt.", None, None, "Stir."], counts
    assert attached(tmp_path / name) == attached(tmp_path) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("asr.json", {"other_0": "Hi"}, "no transcript for any video.*'other'.*'-a_1'"),
        ("asr.json", {"-a_1_1": "Hi", "-a_1_4": "Bye"}, "count steps from 1"),
        ("asr.json", {"a": "Hi"}, "without a step index"),
        ("asr.json", {"-a_1_0": [3]}, "must be a string"),
        ("asr.json", {}, "has no transcripts"),
        ("asr.csv", "video,step,text\n-a_1,first,Hi\n", "line 2: the step must be a whole number"),
        ("asr.csv", "video,step,text\n-a_1,0,Hi\n-a_1,0,Bye\n", "line 3 is a second, different transcript"),
        ("asr.csv", "video,text\n-a_1,Hi\n", "no column for step"),
    ],
)
def test_mistakes_are_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        attached(write(tmp_path / name, content))


def test_a_missing_source_is_named(tmp_path):
    with pytest.raises(UserError, match=r"nowhere does not exist"):
        attached(tmp_path / "nowhere")


def test_real_speech():
    source, _ = opened(real("youcook2_ingredients"))
    videos, reasons = sorted_out(attach_speech(source.records, locate(real("youcook2_asr"))))
    spoken = Counter(video.split for video in videos.values() for step in video.steps if step.transcript)
    assert spoken == {"train": 9010, "val": 727, "test": 2378}
    assert reasons == {"silent_step": 12829 - 12115}
