import json

import pytest

from raycipe.errors import UserError
from raycipe_models.records import Cue
from tests.support.datasets import prepare_files, records_of
from tests.support.talks import write_subtitles

CUES = [Cue(0, 2, "Hello there"), Cue(11, 14, "Now the eggs")]


def prepared(folder, *lines, encoding="utf-8"):
    rows = [f"{id},10,20,crack the eggs,{split}" for id, split in (("a", "train"), ("b", "train"), ("c", "val"))]
    (folder / "steps.csv").write_text("\n".join(["video,start,end,sentence,split", *rows]))
    (folder / "speech").mkdir(exist_ok=True)
    if lines:
        (folder / "speech/all.jsonl").write_text("\r\n\r\n".join(map(json.dumps, lines)), encoding)
    return records_of(prepare_files(folder / "store", folder / "steps.csv", transcripts=str(folder / "speech")))


def test_subtitles_and_json_lines_give_the_same_cues(tmp_path):
    write_subtitles(tmp_path / "speech/a.en.srt", CUES)
    line = {"video_id": "b", "duration": 60, "cues": [cue._asdict() for cue in reversed(CUES)]}
    videos = prepared(tmp_path, line, encoding="utf-8-sig")
    assert [videos[id].cues for id in "abc"] == [CUES, CUES, None]
    assert videos["a"].steps[0].transcript == "Now the eggs"
    assert videos["b"].duration == 60


def test_estimated_times_are_kept_apart_and_for_training_only(tmp_path):
    sentences = [{"text": "now the eggs", "estimated_start": 11}]
    videos = prepared(tmp_path, *({"video_id": id, "sentences": sentences} for id in "ac"))
    assert [cue.text for cue in videos["a"].aligned_cues] == ["now the eggs"]
    assert videos["a"].cues is videos["c"].cues is videos["c"].aligned_cues is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"video_id": "other", "cues": []}, "no transcript for any video"),
        ({"video_id": "a", "cues": [{"text": "hello"}]}, "cue 1 needs a text and its start"),
        ({"video_id": "a", "cues": [{"text": "hello", "start": 5, "end": 2}]}, "before its start"),
        (["a"], "needs a video's id"),
    ],
)
def test_a_faulty_transcript_is_named(tmp_path, line, cause):
    with pytest.raises(UserError, match=cause):
        prepared(tmp_path, line)
