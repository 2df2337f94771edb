"""What is said and when, from subtitles."""

import html
import locale
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pysubs2

from raycipe.errors import UserError
from raycipe.formats.files import read_text
from raycipe.media.video import VIDEO_SUFFIXES, SubtitleChunk, is_video
from raycipe.storage.location import Location
from raycipe_models.records import Cue

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
_LANGUAGE = r"[a-z]{2,3}(?:[-_][a-z0-9]+)*"
_LANGUAGE_CODES = {"eng", *(name[:2] for name in locale.locale_alias if name[2:3] == "_")}
_TAG = re.compile(r"</?[a-z][^>]*>", re.IGNORECASE)
_TIMING = re.compile(r".*\d\s*-->|[\d\s]*:[\d\s:.,>–—-]*$")
_INLINE_TIME = re.compile(r"<(?:(\d{1,4}):)?(\d\d):(\d\d)[.,](\d{3})>")
_MARK = re.compile("\ue000([0-9]{1,12})\ue001")
"""An inline time in milliseconds, between characters for private use."""
_WORD_SECONDS = 0.6
"""The time that a word takes in slow speech."""
_WORD_BYTES = 8
"""This many bytes count as a word in scripts that put no spaces between words."""


def subtitle_name(video: str, neighbours: Iterable[str]) -> str | None:
    """Among the names in its folder, `tea.srt` or `tea.mp4.srt` for `tea.mp4`; else English; else any language."""
    stem, _, extension = video.rpartition(".")
    endings = "|".join(map(re.escape, SUBTITLE_SUFFIXES))
    pattern = re.compile(rf"{re.escape(stem)}(?i:(\.{re.escape(extension)})?(?:\.({_LANGUAGE}))?(?:{endings}))")
    ranked = []
    for name in neighbours:
        if (found := pattern.fullmatch(name)) and not f".{(found[2] or '').lower()}".endswith(VIDEO_SUFFIXES):
            language = (found[2] or "").lower()
            ranked.append((bool(language), not re.match(r"eng?(\b|_)", language), not found[1], name))
    return min(ranked)[-1] if ranked else None


def subtitled_video(name: str) -> str:
    """The name of a video that a subtitle file would belong to: `tea.mp4` for `tea.en.srt`."""
    stem = name.rpartition(".")[0]
    before, _, last = stem.rpartition(".")
    if before and re.fullmatch(_LANGUAGE, last.lower()) and re.split("[-_]", last.lower())[0] in _LANGUAGE_CODES:
        stem = before
    return stem if is_video(stem) else f"{stem}.mp4"


def lone_subtitles(files: Iterable[Location]) -> dict[Location, str]:
    """Of subtitle files that have no video, one for each video, with that video's id."""
    families: dict[tuple[Location, str], list[str]] = defaultdict(list)
    for file in files:
        if file.name.lower().endswith(SUBTITLE_SUFFIXES):
            families[file.parent, subtitled_video(file.name)].append(file.name)
    return {
        folder / (subtitle_name(video, names) or names[0]): video.rpartition(".")[0]
        for (folder, video), names in families.items()
    }


def read_subtitles(file: Location) -> list[Cue]:
    """A cue with times inside it comes as several."""
    content = re.sub(r"\r\n?", "\n", read_text(file))
    if not content.strip():
        return []
    if re.search(r"&#[0-9]{100}", content):  # `html.unescape` fails on a very long one
        raise UserError(f"{file} holds `&#` and a number that is far too long for a character. Remove it")
    try:
        kind = pysubs2.formats.autodetect_format(content)
        events = pysubs2.SSAFile.from_string(_shielded(content) if kind in ("srt", "vtt") else content, kind)
    except (pysubs2.Pysubs2Error, ValueError, LookupError) as error:
        raise UserError(f"{file} is not SRT, WebVTT or ASS subtitles: {error}") from None
    return _cues(events, kind)


def track_cues(track: SubtitleChunk) -> list[Cue]:
    events = (pysubs2.SSAEvent(round(1000 * start), round(1000 * end), text) for start, end, text in track.events)
    return _cues(events, "ass")


def _cues(events: Iterable[pysubs2.SSAEvent], kind: str) -> list[Cue]:
    shown = sorted(event for event in events if not event.is_comment)
    # YouTube's automatic cues last through the pause after their words. One of 10 ms parts each from the next.
    parting = sum(event.duration == 10 for event in shown)
    lingers = parting > max(1, len(shown) / 4) or any(_MARK.search(event.text) for event in shown)
    cues: list[Cue] = []
    on_screen: list[str] = []
    shown_until = 0
    for event in shown:
        # pysubs2 adds WebVTT's comments and the next cue's name to the text, after a blank line.
        said = event.plaintext.partition("\n\n")[0] if kind == "vtt" else event.plaintext
        lines = [html.unescape(_TAG.sub("", line)) for line in said.split("\n")]
        plain = [" ".join(_MARK.sub("", line).split()) for line in lines]
        new = []
        for line, words in zip(lines, plain, strict=True):
            # Automatic captions roll: each cue repeats the line before it.
            if event.start <= shown_until and words in on_screen:
                on_screen.remove(words)
            else:
                new.append(line)
        cues += _timed(" ".join(new), event.start / 1000, event.end / 1000, lingers)
        on_screen, shown_until = plain, event.end
    return cues


def _shielded(content: str) -> str:
    """pysubs2 takes any line with two times for the start of a cue, and a last line of digits for a cue's number."""
    lines = ["", *content.split("\n"), ""]
    shielded = []
    for before, line, after in zip(lines, lines[1:], lines[2:], strict=False):
        if line.strip().isdecimal() and before.strip() and not _TIMING.match(after):
            line = "".join(f"&#{ord(digit)};" for digit in line.strip())
        elif not _TIMING.match(line):
            line = _INLINE_TIME.sub(_mark, line)
            line = re.sub(r"(?<=\d):(?=\d)", "&#58;", line)
        shielded.append(line)
    return "\n".join(shielded)


def _mark(time: re.Match[str]) -> str:
    hours, minutes, seconds, thousandths = map(int, time.groups("0"))
    return f"\ue000{pysubs2.make_time(hours, minutes, seconds, thousandths)}\ue001"


def _timed(text: str, start: float, end: float, lingers: bool) -> Iterator[Cue]:
    """A word begins at the last mark before it."""
    words: dict[float, list[str]] = defaultdict(list)
    time, in_word, last = start, False, list[str]()
    for index, part in enumerate(_MARK.split(text)):
        if index % 2:
            time = max(time, min(int(part) / 1000, end))
        elif part:
            own = part.split()
            if in_word and not part[0].isspace():
                last[-1] += own.pop(0)
            if own:
                last = words[time]
                last += own
            in_word = not part[-1].isspace()
    for first, stop in pairwise([*words, end]):
        said = " ".join(words[first])
        count = max(len(words[first]), len(said.encode()) // _WORD_BYTES)
        yield Cue(first, min(stop, round(first + _WORD_SECONDS * count, 3)) if lingers else stop, said)


def step_transcripts(cues: Sequence[Cue], spans: Iterable[tuple[float, float]]) -> list[str | None]:
    """What is said in each span, or None. A cue's words are taken to be evenly spread over its time."""
    words, times = [], []
    for cue in cues:
        own = cue.text.split()
        words += own
        times += [cue.start + (cue.end - cue.start) * (index + 0.5) / len(own) for index in range(len(own))]
    at = np.array(times)
    return [" ".join(words[i] for i in np.flatnonzero((start <= at) & (at < end))) or None for start, end in spans]
