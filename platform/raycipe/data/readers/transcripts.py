"""All that is said in a video, and when: from subtitle files, or from JSON Lines with a video a line."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Any

from raycipe.data.readers.annotations import VIDEO_HEADERS, id_spellings, seconds, video_duration
from raycipe.data.readers.base import Adjusted, Reading
from raycipe.data.readers.video_files import set_transcripts
from raycipe.errors import UserError
from raycipe.formats.files import JSON_LINES_SUFFIXES, json_lines, match_keys, suffix, visible_files
from raycipe.media.subtitles import SUBTITLE_SUFFIXES, lone_subtitles, read_subtitles
from raycipe.storage.location import FileInfo, Location
from raycipe_models.records import Cue, Procedure, speaking_seconds

_LINE = {"video": VIDEO_HEADERS, "cues": ("cues", "sentences", "segments"), "duration": ("duration",)}
_CUE = {"text": ("text",), "start": ("start",), "end": ("end",), "estimated_start": ("estimated_start",)}
_FORMATS = (
    f"--transcripts takes subtitles named by video id ({', '.join(SUBTITLE_SUFFIXES)}), or .jsonl files with lines "
    'like {"video_id": "ID", "cues": [{"start": 1.5, "end": 4, "text": "..."}]}'
)


@dataclass(frozen=True)
class _Transcript:
    cues: list[Cue]
    duration: float | None = None
    is_aligned: bool = False


def transcript_files(source: Location) -> list[FileInfo]:
    return [i for i in visible_files(source) if suffix(i.location) in (*JSON_LINES_SUFFIXES, *SUBTITLE_SUFFIXES)]


def attach_transcripts(records: Reading, source: Location, *, cut_into_steps: bool) -> Reading:
    """Set each video's cues. With `cut_into_steps`, its steps also get the words that fall in them."""
    transcripts: dict[str, _Transcript] = {}
    for where, id_, transcript in _read(source):
        if transcripts.setdefault(id_, transcript) != transcript:
            raise UserError(f"{where} is a second, different transcript of {id_}. Keep one")
    if not transcripts:
        raise UserError(f"{source} has no transcripts. {_FORMATS}")
    by_spelling = {other: each for id_, each in transcripts.items() for other in id_spellings(id_)} | transcripts
    example, matched = None, False
    for record in records:
        if isinstance(record, Procedure):
            example = example or record.id
            found = next(filter(None, map(by_spelling.get, id_spellings(record.id))), None)
            matched |= found is not None
            yield from _attach(record, found, cut_into_steps)
        yield record
    if example is not None and not matched:
        raise UserError(
            f"{source} has no transcript for any video: it has ids such as {next(iter(transcripts))!r}, "
            f"and the annotations have ids such as {example!r}. Give --transcripts the speech of these videos"
        )


def _attach(video: Procedure, found: _Transcript | None, cut_into_steps: bool) -> Iterator[Adjusted]:
    if found is None or any(step.start is None or step.end is None for step in video.steps):
        yield Adjusted("without_whole_transcript" if found is None else "transcript_without_step_times", video.id)
        return
    video.duration = video.duration or found.duration
    if not found.is_aligned:
        video.cues = found.cues
        if cut_into_steps:
            yield from set_transcripts(video, found.cues)
    elif video.split in (None, "train"):
        video.aligned_cues = found.cues
    else:
        yield Adjusted("estimated_times_outside_training", video.id)


def _read(source: Location) -> Iterator[tuple[str, str, _Transcript]]:
    files = [info.location for info in transcript_files(source)]
    for file, id_ in lone_subtitles(files).items():
        yield str(file), id_, _Transcript(read_subtitles(file))
    for file in files:
        if suffix(file) in JSON_LINES_SUFFIXES:
            for number, line in json_lines(file):
                yield _from_line(line, f"{file} line {number}")


def _from_line(line: Any, where: str) -> tuple[str, str, _Transcript]:
    fields = match_keys(line, _LINE) if isinstance(line, dict) else {}
    if type(fields.get("video")) not in (str, int) or not isinstance(fields.get("cues"), list):
        raise UserError(f"{where} needs a video's id and a list of its cues. {_FORMATS}")
    cues = [match_keys(cue, _CUE) if isinstance(cue, dict) else {} for cue in fields["cues"]]
    is_aligned = any(cue.get("start") is None and "estimated_start" in cue for cue in cues)
    key, timed = "estimated_start" if is_aligned else "start", []
    for number, cue in enumerate(cues, 1):
        place = f"{where}, cue {number}"
        if not isinstance(cue.get("text"), str) or cue.get(key) is None:
            raise UserError(f"{place} needs a text and its {key}. {_FORMATS}")
        start, end = seconds(cue[key], place), None if cue.get("end") is None else seconds(cue["end"], place)
        if end is not None and end < start:
            raise UserError(f"{place} ends at {end:g} seconds, before its start at {start:g}. Correct its times")
        # Half of a character, as a transcript that was cut short may end with, cannot be stored.
        if text := " ".join(cue["text"].encode(errors="replace").decode().split()):
            timed.append((start, end, text))
    timed.sort(key=lambda cue: cue[0])
    whole = [
        Cue(start, min(following[0], start + speaking_seconds(len(text.split()))) if end is None else end, text)
        for (start, end, text), following in pairwise([*timed, (inf, None, "")])
    ]
    duration = video_duration(fields.get("duration"), where)
    return where, str(fields["video"]).strip(), _Transcript(whole, duration, is_aligned)
