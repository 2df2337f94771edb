"""Reading a JSON file of any size in little memory: its records one at a time, or only the keys at its start."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

import ijson

from raycipe.errors import UserError
from raycipe.formats.files import Nesting, empty_file, open_text, oversized_record, read_start
from raycipe.formats.limits import MAX_DIGITS, MAX_RECORD_BYTES
from raycipe.storage.location import Location

Keys = tuple[str | None, ...]
"""The way to a value: an object's key, or None for an array's item."""

_CHUNK = 2**16
_PROBED_EVENTS = 20_000
_DEEPEST_RECORD = 3
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")
_NESTING = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


class Feed:
    """Bytes for the parser, which it stops getting when one record outgrows the limits."""

    def __init__(self, text: IO[str], location: Location) -> None:
        self._text, self._location = text, location
        self._records = self._unfinished = 0
        self._nesting = Nesting(location)
        self._tail = b""
        self.blank = True

    @property
    def where(self) -> str:
        return f"{self._location} record {self._records + 1}"

    def read(self, size: int) -> bytes:
        if self._unfinished > MAX_RECORD_BYTES + _CHUNK:
            raise oversized_record(self.where)
        data = self._text.read(size).encode()
        self._nesting.add(data)
        digits = self._tail + data.translate(_DIGITS_AS_ZERO)
        if b"0" * (MAX_DIGITS + 1) in digits:
            raise UserError(f"{self._location} has more than the limit of {MAX_DIGITS:,} digits in a row")
        self._tail = digits[-MAX_DIGITS:]
        self._unfinished += len(data)
        self.blank = self.blank and not data.strip()
        return data

    def finish_record(self) -> None:
        self._records += 1
        self._unfinished = 0


@contextmanager
def _feed(location: Location) -> Iterator[Feed]:
    with open_text(location) as text:
        feed = Feed(text, location)
        try:
            yield feed
        except ijson.JSONError as error:
            if feed.blank:
                raise empty_file(location) from None
            cause = str(error).strip().partition("\n")[0]
            if "premature EOF" in cause or "Incomplete JSON" in cause:
                raise UserError(f"{feed.where} is truncated: its JSON ends early") from None
            raise UserError(f"{feed.where} is not valid JSON ({cause})") from None
        except ArithmeticError:
            raise UserError(f"{feed.where} holds a number that is out of range") from None


def _events(feed: Feed) -> Iterator[tuple[str, Any]]:
    return ijson.basic_parse(feed, buf_size=_CHUNK, multiple_values=True)


def json_records(location: Location, marks_record: Callable[[str], bool]) -> Iterator[tuple[Keys, Any]]:
    """Every value that lies as deep as the outermost object with a key that `marks_record`.

    That covers an array, one object, objects in a row, an object keyed by id, and `{"recipes": [...]}`.
    """
    is_array, depth = _probe(location, marks_record)
    with _feed(location) as feed:
        if is_array and depth == 1:  # built in C, which is several times faster
            items = ijson.items(feed, "item", buf_size=_CHUNK, multiple_values=True)
            records: Iterator[tuple[Keys, Any]] = (((None,), item) for item in items)
        else:
            records = _values_at(_events(feed), depth)
        for record in records:
            feed.finish_record()
            yield record


def _probe(location: Location, marks_record: Callable[[str], bool]) -> tuple[bool, int]:
    """Whether the file is an array, and how many containers lie around a record."""
    is_array, nesting, depths = False, 0, set()
    # A fault is left for the real pass, which can name the record.
    with suppress(UserError), _feed(location) as feed:
        for event, value in islice(_events(feed), _PROBED_EVENTS):
            is_array = is_array or (nesting == 0 and event == "start_array")
            nesting += _NESTING.get(event, 0)
            if event == "map_key" and nesting <= _DEEPEST_RECORD + 1 and marks_record(value):
                depths.add(nesting - 1)
    return is_array, min(depths, default=int(is_array))


def _values_at(events: Iterator[tuple[str, Any]], depth: int) -> Iterator[tuple[Keys, Any]]:
    keys: list[str | None] = []
    for event, value in events:
        if event == "map_key":
            keys[-1] = value
        elif _NESTING.get(event) == -1:
            keys.pop()
        elif len(keys) == depth:
            yield tuple(keys), _built(event, value, events)
        elif event in _NESTING:
            keys.append(None)


def _built(event: str, value: Any, events: Iterator[tuple[str, Any]]) -> Any:
    builder, nesting = ijson.ObjectBuilder(), 0
    while True:
        builder.event(event, value)
        nesting += _NESTING.get(event, 0)
        if not nesting:
            return builder.value
        event, value = next(events)


@dataclass
class Outline:
    """The start of a file's first JSON object. All is empty for anything else."""

    keys: list[str] = field(default_factory=list)
    value_kinds: set[str] = field(default_factory=set)
    """Of `string`, `number`, `start_map`, `start_array`, `boolean` and `null`."""
    inner_keys: set[str] = field(default_factory=set)
    """The keys of those values that are objects."""


def outline(location: Location) -> Outline:
    found, depth = Outline(), 0
    text = re.sub(r"NaN|-?Infinity", "null", read_start(location))  # Python writes these, and ijson stops at them.
    text = re.sub(rf"(?<![0-9])[0-9]{{{MAX_DIGITS},}}", "0", text)
    with suppress(ijson.JSONError, UnicodeError, ArithmeticError):  # The text is cut off on purpose.
        for event, value in ijson.basic_parse(io.BytesIO(text.encode()), buf_size=1024):
            if depth == 0 and event != "start_map":
                break
            if event == "map_key" and depth == 1:
                found.keys.append(value)
            elif event == "map_key" and depth == 2:
                found.inner_keys.add(value)
            elif depth == 1 and event != "end_map":
                found.value_kinds.add(event)
            depth += event.startswith("start_") - event.startswith("end_")
    return found


def first_keys(location: Location) -> list[str]:
    """The keys at any depth near the start of a JSON or JSON Lines file."""
    return list(dict.fromkeys(re.findall(r'[{,]\s*"([^"\\]{1,80})"\s*:', read_start(location))))
