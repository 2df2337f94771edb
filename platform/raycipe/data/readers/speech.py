"""Transcripts of what is said during each step."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from raycipe.data.readers.annotations import VIDEO_HEADERS, id_spellings, step_place
from raycipe.data.readers.base import Adjusted, Reading
from raycipe.errors import UserError
from raycipe.formats.files import match_keys, read_json, suffix, visible_files
from raycipe.formats.json_stream import outline
from raycipe.formats.rows import possible_headers, records
from raycipe.storage.location import Location
from raycipe_models.records import Procedure

_KEY = re.compile(r"(.+)_(\d+)")
_STEP = re.compile(r"(\d+)(?:[.,]0+)?")
_COLUMNS = {
    "video": VIDEO_HEADERS,
    "step": ("step", "step_index", "index", "position"),
    "text": ("transcript", "speech", "subtitle", "asr", "text"),
}
_FORMATS = 'a JSON object such as {"<video id>_0": "..."}, or a table with the columns video, step and text'

Transcripts = dict[str, dict[int, str]]


def attach_speech(records: Reading, source: Location) -> Reading:
    """Set each step's transcript. A step in which nothing is said keeps None, and is counted."""
    return _attach(records, _read_transcripts(source), source)


def is_speech_file(location: Location) -> bool:
    if suffix(location) == ".json":
        found = outline(location)
        keyed = bool(found.keys) and all(map(_KEY.fullmatch, found.keys))
        return keyed and found.value_kinds <= {"string", "start_array", "null"}
    headers = possible_headers(location)
    return any(len(match_keys(dict.fromkeys(header), _COLUMNS)) == len(_COLUMNS) for header in headers)


def _attach(reading: Reading, transcripts: Transcripts, source: Location) -> Reading:
    example, matched = None, False
    from_zero = any(0 in said for said in transcripts.values())
    for record in reading:
        if isinstance(record, Procedure):
            example = example or record.id
            said = next((transcripts[id_] for id_ in id_spellings(record.id) if id_ in transcripts), {})
            matched = matched or bool(said)
            if not from_zero and len(record.steps) in said:
                raise UserError(
                    f"{source} seems to count steps from 1: it has no step 0, and has one step past the "
                    f"last of {record.id}. Count steps from 0"
                )
            for index, step in enumerate(record.steps):
                step.transcript = said.get(index) or None
                if step.transcript is None:
                    reason = "silent_step" if index in said else "step_without_transcript"
                    yield Adjusted(reason, step_place(record, index))
            for index in sorted(said.keys() - range(len(record.steps))):
                yield Adjusted("transcript_without_step", step_place(record, index))
        yield record
    if example is not None and not matched:
        raise UserError(
            f"{source} has no transcript for any video: it has ids such as {next(iter(transcripts))!r}, "
            f"and the annotations have ids such as {example!r}. Give --speech the transcripts of these videos"
        )


def _read_transcripts(source: Location) -> Transcripts:
    files: Iterable[Location] = [source]
    if not source.is_file():
        files = filter(is_speech_file, [info.location for info in visible_files(source)])
    transcripts: Transcripts = defaultdict(dict)
    for location in files:
        read = _keyed_entries if suffix(location) == ".json" else _table_entries
        for where, id_, index, value in read(location):
            text = _text(value, where)
            if transcripts[id_].setdefault(index, text) != text:
                raise UserError(f"{where} is a second, different transcript of {id_} step {index}. Keep one")
    if not transcripts:
        raise UserError(f"{source} has no transcripts. --speech takes {_FORMATS}")
    return dict(transcripts)


def _keyed_entries(location: Location) -> Iterator[tuple[str, str, int, Any]]:
    content = read_json(location)
    if not isinstance(content, dict):
        raise UserError(f"{location} has no transcripts. --speech takes {_FORMATS}")
    for key, value in content.items():
        if not (parts := _KEY.fullmatch(key)):
            raise UserError(f"{location} has the key {key!r}, without a step index. --speech takes {_FORMATS}")
        yield f"{location}, key {key}", parts[1], int(parts[2]), value


def _table_entries(location: Location) -> Iterator[tuple[str, str, int, Any]]:
    for where, cells in records(location, _COLUMNS, tuple(_COLUMNS), {}):
        if cells["video"] in (None, ""):
            raise UserError(f"{where} names no video. Give every row its video")
        if not (index := _STEP.fullmatch(str(cells["step"]))):
            raise UserError(f"{where}: the step must be a whole number from 0, not {cells['step']!r}")
        yield where, str(cells["video"]), int(index[1]), cells["text"]


def _text(value: Any, where: str) -> str:
    pieces = value if isinstance(value, list) else [] if value is None else [value]
    if not all(isinstance(piece, str) for piece in pieces):
        raise UserError(f"{where}: a transcript must be a string or a list of strings")
    return " ".join(word for piece in pieces for word in piece.split())
