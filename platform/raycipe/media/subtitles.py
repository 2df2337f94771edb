"""What is said and when, from subtitle files."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pysubs2

from raycipe.data.readers.files import open_text
from raycipe.errors import UserError
from raycipe.media.video import VIDEO_SUFFIXES
from raycipe.runtime.location import Location

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
_LANGUAGE = r"[a-z]{2,3}(?:[-_][a-z0-9]+)*"
_TAG = re.compile(r"</?[a-z][^>]*>|<[\d:.]+>", re.IGNORECASE)


class Cue(NamedTuple):
    start: float
    end: float
    text: str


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


def read_subtitles(file: Location) -> list[Cue]:
    with open_text(file) as text:
        content = re.sub(r"\r\n?", "\n", text.read())
    if not content.strip():
        return []
    try:
        events = pysubs2.SSAFile.from_string(content)
    except (pysubs2.Pysubs2Error, ValueError, LookupError) as error:
        raise UserError(f"{file} is not SRT, WebVTT or ASS subtitles: {error}") from None
    cues: list[Cue] = []
    on_screen: list[str] = []
    shown_until = 0
    for event in sorted(event for event in events if not event.is_comment):
        # pysubs2 adds WebVTT's comments and the next cue's name to the text, after a blank line.
        said = event.plaintext.partition("\n\n")[0] if events.format == "vtt" else event.plaintext
        lines = [" ".join(html.unescape(_TAG.sub("", line)).split()) for line in said.split("\n")]
        # Automatic captions roll: each cue repeats the line before it.
        new = [line for line in lines if line and not (event.start <= shown_until and line in on_screen)]
        if new:
            cues.append(Cue(event.start / 1000, event.end / 1000, " ".join(new)))
        on_screen, shown_until = lines, event.end
    return cues


def step_transcripts(cues: Sequence[Cue], spans: Iterable[tuple[float, float]]) -> list[str | None]:
    """What is said in each span, or None. A cue's words are taken to be evenly spread over its time."""
    words, times = [], []
    for cue in cues:
        own = cue.text.split()
        words += own
        times += [cue.start + (cue.end - cue.start) * (index + 0.5) / len(own) for index in range(len(own))]
    at = np.array(times)
    return [" ".join(words[i] for i in np.flatnonzero((start <= at) & (at < end))) or None for start, end in spans]
