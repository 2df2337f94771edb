import pytest

from raycipe.errors import UserError
from raycipe.media.subtitles import read_subtitles, step_transcripts, subtitle_name
from raycipe.storage.location import locate
from raycipe_models.records import Cue
from tests.support.video_files import write

FILES = {
    "a.srt": "\ufeff1\r\n00:00:01,000 --> 00:00:02,500\r\n<i>Salt &\r\npepper</i>\r\n\r\n"
    "2\r\n00:00:02,500 --> 00:00:04,000\r\nStir\r\n",
    "a.vtt": "WEBVTT\nKind: captions\n\nNOTE by a machine\n\nfirst\n00:01.000 --> 00:02.500 align:start\n"
    "Salt<c> &amp;</c> pepper\n\nNOTE rolling\n\n"
    "second\n00:02.500 --> 00:04.000\nSalt &amp; pepper\nStir\n",
    "a.ass": "[Script Info]\n\n[V4+ Styles]\n\n[Events]\n"
    "Dialogue: 0,0:00:02.50,0:00:04.00,Default,,0,0,0,,Stir\n"
    "Dialogue: 0,0:00:01.00,0:00:02.50,Default,,0,0,0,,{\\i1}Salt &\\Npepper\n",
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_cues(tmp_path, name):
    cues = read_subtitles(locate(write(tmp_path / name, FILES[name])))
    assert cues == [Cue(1, 2.5, "Salt & pepper"), Cue(2.5, 4, "Stir")]


ROLLING = [
    (2, 11, " \nwash<00:00:02.200><c> the</c><00:00:02.500><c> rice</c>"),
    (11, 11.01, "wash the rice\n "),
    (11.01, 21, "wash the rice\nheat<00:00:11.400><c> to</c>"),
    (21, 21.01, "heat to\n "),
    (21.01, 31, "heat to\n350"),
    (31, 31.01, "350\n "),
    (31.01, 41, "350\nstir"),
    (41, 41.01, "stir\n "),
    (41.01, 59, "stir\nstir<00:00:55.000><c> again</c>"),
    (59, 59.01, "stir again\n "),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_automatic_subtitles_lose_no_word_and_keep_their_inline_times(tmp_path, newline):
    cues = (f"00:00:{start:06.3f} --> 00:00:{end:06.3f} align:start\n{text}\n\n" for start, end, text in ROLLING)
    file = write(tmp_path / "a.en.vtt", ("WEBVTT\n\n" + "".join(cues)).replace("\n", newline))
    spans = [(start, start + 1.5) for start in (2, 11, 21, 31, 41, 55)]
    said = step_transcripts(read_subtitles(locate(file)), spans)
    assert said == ["wash the rice", "heat to", "350", "stir", "stir", "again"]


@pytest.mark.parametrize(
    ("text", "cues"),
    [
        ("Proof from 0:10:00.0 to 0:45:00.0", [Cue(1, 9, "Proof from 0:10:00.0 to 0:45:00.0")]),
        ("Heat to\n350", [Cue(1, 9, "Heat to 350")]),
        ("Sim<00:00:01.200>mer <00:00:05.000>it", [Cue(1, 1.6, "Simmer"), Cue(5, 5.6, "it")]),
    ],
)
def test_times_and_numbers_in_the_text_stay_in_their_cue(tmp_path, text, cues):
    file = write(tmp_path / "a.srt", f"1\n00:00:01,000 --> 00:00:09,000\n{text}\n")
    assert read_subtitles(locate(file)) == cues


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


def test_one_very_short_cue_shortens_no_other(tmp_path):
    text = "1\n00:00:01,000 --> 00:00:09,000\nStir\n\n2\n00:00:09,000 --> 00:00:09,010\nOh\n"
    assert read_subtitles(locate(write(tmp_path / "a.srt", text)))[0] == Cue(1, 9, "Stir")
