import pytest

from raycipe.errors import UserError
from raycipe.media.subtitles import Cue, read_subtitles, step_transcripts, subtitle_name
from raycipe.runtime.location import locate
from tests.support.video_files import write

FILES = {
    "a.srt": "\ufeff1\r\n00:00:01,000 --> 00:00:02,500\r\n<i>Salt &\r\npepper</i>\r\n\r\n"
    "2\r\n00:00:02,500 --> 00:00:04,000\r\nStir\r\n",
    "a.vtt": "WEBVTT\nKind: captions\n\nNOTE by a machine\n\nfirst\n00:01.000 --> 00:02.500 align:start\n"
    "Salt<00:00:01.500><c> &amp;</c> pepper\n\nNOTE rolling\n\n"
    "second\n00:02.500 --> 00:04.000\nSalt &amp; pepper\nStir\n",
    "a.ass": "[Script Info]\n\n[V4+ Styles]\n\n[Events]\n"
    "Dialogue: 0,0:00:02.50,0:00:04.00,Default,,0,0,0,,Stir\n"
    "Dialogue: 0,0:00:01.00,0:00:02.50,Default,,0,0,0,,{\\i1}Salt &\\Npepper\n",
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_cues(tmp_path, name):
    cues = read_subtitles(locate(write(tmp_path / name, FILES[name])))
    assert cues == [Cue(1, 2.5, "Salt & pepper"), Cue(2.5, 4, "Stir")]


def test_what_is_no_subtitles_is_named(tmp_path):
    with pytest.raises(UserError, match=r"a\.srt is not SRT"):
        read_subtitles(locate(write(tmp_path / "a.srt", "just words")))


def test_a_cue_is_shared_between_steps_by_time():
    cues = [Cue(0, 4, "crack the eggs now"), Cue(10, 11, "serve")]
    assert step_transcripts(cues, [(0, 3), (3, 6), (6, 9)]) == ["crack the eggs", "now", None]


@pytest.mark.parametrize(
    ("neighbours", "chosen"),
    [
        (["tea.de.srt", "tea.en-GB.vtt", "tea.SRT"], "tea.SRT"),
        (["tea.de.srt", "tea.en-GB.vtt"], "tea.en-GB.vtt"),
        (["tea.srt", "tea.mp4.srt"], "tea.mp4.srt"),
        (["tea.mov.srt", "tea.part2.srt", "teapot.srt"], None),
    ],
)
def test_which_file_belongs_to_a_video(neighbours, chosen):
    assert subtitle_name("tea.mp4", neighbours) == chosen
