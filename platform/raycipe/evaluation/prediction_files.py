"""Prediction files: the JSON of YouCook2 and ActivityNet captioning, and Raycipe's JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import ijson

from raycipe.data.readers.annotations import segment
from raycipe.errors import UserError
from raycipe.evaluation.examples import ById, Prediction, Span
from raycipe.evaluation.metric_names import ProtocolName
from raycipe.formats.files import JSON_LINES_SUFFIXES, json_lines, match_keys, open_text, suffix, visible_files
from raycipe.formats.json_stream import Feed
from raycipe.formats.limits import MAX_PREDICTED_STEPS
from raycipe.formats.results import VideoResult
from raycipe.storage.documents import Document, check_format
from raycipe.storage.location import Location

PART_FILES = r"part-\d{5}\.jsonl"
_PART_BYTES = 32 * 2**20
_HEAD_CHARACTERS = 1 << 16
_RESULTS = re.compile(r'"(results)"\s*:\s*\{', re.IGNORECASE)
_LINE = {
    "id": ("id", "video_id", "video"),
    "sentences": ("sentences",),
    "samples": ("samples",),
    "times": ("times", "timestamps"),
}
_STEP = {"sentence": ("sentence", "caption")}
_TIMES = {"span": ("timestamp", "segment"), "start": ("start",), "end": ("end",)}
_LAYOUTS = (
    'Give JSON like {"results": {"VIDEO": [{"sentence": "..."}]}}, or a .jsonl file with lines like '
    '{"id": "VIDEO", "sentences": ["..."]}'
)


class Header(Document):
    """The first line of a JSON Lines file, which may be left out."""

    protocol: ProtocolName | None = None
    model: str | None = None
    dataset: str | None = None
    split: str | None = None


@dataclass
class PredictionFile:
    header: Header = field(default_factory=Header)
    predictions: ById[Prediction] = field(default_factory=ById[Prediction])


def prediction_parts(header: Header, predictions: Iterable[Prediction]) -> Iterator[tuple[str, bytes]]:
    """The name and bytes of each file. There are several, as a file is written whole."""
    first_line = json.dumps(json.loads(header.to_bytes())).encode() + b"\n"
    part, parts = bytearray(first_line), 0
    for prediction in predictions:
        if len(part) > _PART_BYTES:
            yield f"part-{parts:05}.jsonl", bytes(part)
            part, parts = bytearray(first_line), parts + 1
        line = {key: value for key, value in vars(prediction).items() if value or key != "times"}
        part += json.dumps(line).encode() + b"\n"
    yield f"part-{parts:05}.jsonl", bytes(part)


def read_predictions(source: Location) -> PredictionFile:
    """From a file, or from the JSON Lines files of a folder."""
    files = [info.location for info in visible_files(source)]
    found = PredictionFile()
    for file in files:
        if suffix(file) in JSON_LINES_SUFFIXES:
            records = _from_lines(file)
        elif file == source:
            records = _from_json(file)
        else:
            continue
        for record in records:
            if isinstance(record, Header):
                found.header = record
                continue
            if not found.predictions.add(record):
                raise UserError(f"{source} has video {record.id} twice: give each video once, with all its steps")
    if not len(found.predictions):
        raise UserError(f"{source} holds no predictions. {_LAYOUTS}")
    return found


def _from_lines(file: Location) -> Iterator[Header | Prediction]:
    for number, value in json_lines(file):
        where = f"{file} line {number}"
        fields = match_keys(value, _LINE) if isinstance(value, dict) else {}
        if isinstance(value, dict) and {"name", "steps"} <= value.keys() and not fields:  # a result of `infer`
            if isinstance(version := value.get("format_version"), int):
                check_format(version, VideoResult.FORMAT, where)
            yield _prediction(PurePosixPath(str(value["name"])).stem, value["steps"], where)
            continue
        if isinstance(value, dict) and "format_version" in value and not fields:
            yield Header.from_bytes(json.dumps(value).encode(), where)
            continue
        if type(fields.get("id")) not in (str, int) or "sentences" not in fields:
            raise UserError(f"{where} needs an id and its sentences. {_LAYOUTS}")
        sentences, samples = _sentences(fields["sentences"], where), fields.get("samples") or []
        nested = isinstance(samples, list) and all(isinstance(step, list) for step in samples)
        if not nested or len(samples) not in (0, len(sentences)):
            raise UserError(f"{where}: 'samples' must hold a list of candidates for each of its sentences")
        stated = fields["times"] if isinstance(fields.get("times"), list) else fields["sentences"]
        candidates = [_sentences(step, where) for step in samples]
        yield Prediction(str(fields["id"]).strip(), sentences, candidates, _spans(stated, len(sentences)))


def _from_json(file: Location) -> Iterator[Header | Prediction]:
    """One video at a time, as the file may not fit in memory."""
    with open_text(file) as text:
        results = _RESULTS.search(text.read(_HEAD_CHARACTERS))
    with open_text(file) as text:
        try:
            for id, steps in _members(Feed(text, file), results[1] if results else ""):
                yield _prediction(id.strip(), steps, f"{file}, video {id}")
        except (ijson.JSONError, ValueError, ArithmeticError) as error:
            if isinstance(error, UnicodeDecodeError):
                raise  # `open_text` explains it
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"{file} is empty, truncated or not valid JSON ({cause}). {_LAYOUTS}") from None


def _members(feed: Feed, prefix: str) -> Iterator[tuple[str, Any]]:
    found = ijson.sendable_list()
    # The C parser fails on half a surrogate pair, which a caption cut short may end with.
    parser = ijson.get_backend("python").kvitems_coro(found, prefix)
    try:
        while data := feed.read(_HEAD_CHARACTERS):
            parser.send(data)
            for member in found:
                feed.finish_record()
                yield member
            found.clear()
        parser.close()
        yield from found
    finally:
        with suppress(ijson.JSONError):  # left open, it would print a traceback when it is collected
            parser.close()


def _prediction(id: str, steps: Any, where: str) -> Prediction:
    sentences = _sentences(steps, where)
    return Prediction(id, sentences, times=_spans(steps, len(sentences)))


def _spans(steps: Any, count: int) -> list[Span]:
    spans = [span for step in steps if (span := _span(step))] if isinstance(steps, list) else []
    return spans if len(spans) == count else []


def _span(step: Any) -> Span | None:
    """None where there is no usable one: a file that is paired by position needs none."""
    times = match_keys(step, _TIMES) if isinstance(step, dict) else {"span": step}
    try:
        return segment(times.get("span") or [times.get("start"), times.get("end")], "")
    except UserError:
        return None


def _sentences(steps: Any, where: str) -> list[str]:
    """From a paragraph, or a list of sentences or of objects that have one. A null is an empty sentence."""
    if isinstance(steps, str):
        return [steps]
    if not isinstance(steps, list):
        raise UserError(f"{where}: expected a list of sentences, not {str(steps)[:60]}. {_LAYOUTS}")
    if len(steps) > MAX_PREDICTED_STEPS:
        raise UserError(f"{where} has {len(steps):,} sentences, and the limit is {MAX_PREDICTED_STEPS:,}")
    sentences = []
    for number, step in enumerate(steps, 1):
        sentence = match_keys(step, _STEP).get("sentence", step) if isinstance(step, dict) else step
        if not isinstance(sentence, str | None):
            raise UserError(f"{where}: step {number} has no text for a sentence: {str(step)[:60]}. {_LAYOUTS}")
        sentences.append(sentence or "")
    return sentences
