"""Text, JSON and tables from a file that may be gzipped. Every fault of the file is a `UserError`."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import PurePosixPath
from types import MappingProxyType
from typing import IO, Any

import numpy as np

from raycipe.errors import UserError
from raycipe.formats.limits import MAX_FILE_CHARACTERS, MAX_INFLATION, MAX_NESTING, MAX_RECORD_BYTES
from raycipe.storage.location import FileInfo, Location, OnBrokenLink, warn_of_link

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_OTHER_BYTES = bytes(set(range(256)) - set(b'"[]{}'))
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1
_CHUNK = 2**20
_START_CHARACTERS = 1 << 16

Columns = Mapping[str, Sequence[str]]
"""Our name for a column -> the headers that it may have, the preferred one first."""

_NOT_RENAMED: Mapping[str, str] = MappingProxyType({})
_SEPARATORS = ",\t;|"
_HEADER_LINES = 30
MISSING_VALUES = frozenset({"NA", "<NA>", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
"""What R, pandas, spreadsheets and databases write for an empty cell."""
_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX/)")


class Nesting:
    """Refuses JSON that nests too deeply. The text may be added in pieces that are cut anywhere."""

    def __init__(self, where: object) -> None:
        self._where = where
        self._depth = self._quotes = 0
        self._escape = b""

    def add(self, data: bytes) -> None:
        data = (self._escape + data).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" * data.endswith(b"\\")
        marks = np.frombuffer(data.translate(None, _OTHER_BYTES), np.uint8)
        if not len(marks):
            return
        quotes = self._quotes + np.cumsum(marks == ord('"'))
        depths = self._depth + np.cumsum(_STEP[marks] * (quotes % 2 == 0))
        if depths.max() > MAX_NESTING:
            raise UserError(
                f"{self._where} cannot be read as JSON: it nests deeper than the limit of {MAX_NESTING} levels"
            )
        self._depth, self._quotes = int(depths[-1]), int(quotes[-1]) % 2


def check_nesting(text: str, where: object) -> None:
    if text.count("[") + text.count("{") > MAX_NESTING:
        nesting = Nesting(where)
        for start in range(0, len(text), _CHUNK):
            nesting.add(text[start : start + _CHUNK].encode(errors="surrogatepass"))


def visible_files(
    place: Location, skip: Sequence[Location] = (), on_broken_link: OnBrokenLink = warn_of_link
) -> list[FileInfo]:
    """The file, or those below the folder, without hidden ones such as macOS's `._*`."""

    def is_visible(file: Location) -> bool:
        return not _HIDDEN.search(file.relative_to(place))

    place.check_link()
    found = place.files(skip, lambda link: on_broken_link(link) if is_visible(link) else None)
    files = [info for info in found if is_visible(info.location)]
    if not files:
        raise UserError(f"{place} is empty" if place.exists() else f"{place} does not exist")
    return files


def suffix(location: Location) -> str:
    """The lower-cased extension, not counting `.gz`."""
    return PurePosixPath(location.name.lower().removesuffix(".gz")).suffix


class _Counted:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.count = file, 0

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(size)
        self.count += len(data)
        return data

    def seek(self, position: int) -> int:
        return self._file.seek(position)


class _Inflated(gzip.GzipFile):
    def __init__(self, file: IO[bytes], location: Location) -> None:
        self._packed = _Counted(file)
        self._location, self._count = location, 0
        super().__init__(fileobj=self._packed, mode="rb")

    def read1(self, size: int = -1) -> bytes:
        """What `TextIOWrapper` calls, unless it is asked for everything at once."""
        data = super().read1(min(size, 2**20))
        self._count += len(data)
        if self._count > MAX_INFLATION * self._packed.count + 4 * MAX_RECORD_BYTES:
            raise UserError(
                f"{self._location} inflates to more than the limit of {MAX_INFLATION} times its size. "
                "If that is right, unpack it first"
            )
        return data


@contextmanager
def open_text(location: Location, newline: str = "") -> Iterator[IO[str]]:
    with location.open() as file:
        content: Any = _Inflated(file, location) if location.name.lower().endswith(".gz") else file
        try:
            with io.TextIOWrapper(content, encoding="utf-8-sig", newline=newline) as text:
                yield text
        except EOFError:
            raise UserError(f"{location} is truncated: its gzip data ends early. Copy it again") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise UserError(f"{location} is damaged, or is not gzip as its name says: {error}") from None
        except UnicodeDecodeError as error:
            byte = error.object[error.start]
            raise UserError(f"{location} is not UTF-8 text ({error.reason}: 0x{byte:02x}). Save it as UTF-8") from None


def empty_file(location: Location) -> UserError:
    return UserError(f"{location} is empty. Copy it again or remove it")


class OversizedRecord(UserError):
    """One record is too long. A large file in an unknown layout also gives this error."""


def oversized_record(where: str) -> UserError:
    return OversizedRecord(f"{where} is longer than the limit of {MAX_RECORD_BYTES:,} bytes for one record")


def read_text(location: Location) -> str:
    """A whole file."""
    parts, size = [], 0
    with open_text(location) as file:
        while part := file.read(2**20):
            parts.append(part)
            if (size := size + len(part)) > MAX_FILE_CHARACTERS:
                raise UserError(
                    f"{location} is longer than the limit of {MAX_FILE_CHARACTERS:,} characters for a file of its "
                    "kind. Split it"
                )
    return "".join(parts)


def read_start(location: Location) -> str:
    """Enough to tell a file's layout. Empty for an unreadable file: whoever goes on to read it says what is wrong."""
    with suppress(UserError), open_text(location) as file:
        return file.read(_START_CHARACTERS)
    return ""


def read_json(location: Location) -> Any:
    text = read_text(location)
    if not text.strip():
        raise empty_file(location)
    return _parse(text, str(location))


def json_lines(location: Location) -> Iterator[tuple[int, Any]]:
    """The line number and value of each line that is not blank."""
    empty = True
    with open_text(location, newline="\n") as file:
        for number, line in enumerate(_lines(file, location), 1):
            if line.strip():
                empty = False
                if line.strip() in ("[", "{"):
                    raise UserError(
                        f"{location} line {number} is truncated, or starts JSON that spans several lines. "
                        "JSON Lines has one record a line: if this is plain JSON, name the file .json"
                    )
                yield number, _parse(line.rstrip(), f"{location} line {number}")
    if empty:
        raise empty_file(location)


def _lines(file: IO[str], location: Location) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES + 1), ""), 1):
        if len(line) > MAX_RECORD_BYTES:
            raise oversized_record(f"{location} line {number}")
        yield line


def _parse(text: str, where: str) -> Any:
    check_nesting(text, where)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cut_off = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated string")
        fault = "is truncated: its JSON ends early" if cut_off else "is not valid JSON"
        place = f"line {error.lineno}, " * (error.lineno > 1) + f"column {error.colno}"
        raise UserError(f"{where} {fault} ({error.msg}: {place})") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{where} cannot be read as JSON: {error}") from None


def match_keys(
    record: Mapping[str, Any], columns: Columns, renamed: Mapping[str, str] = _NOT_RENAMED
) -> dict[str, Any]:
    """The record's values under our names. A field that it lacks is left out."""
    values = {_folded(key): value for key, value in record.items()}
    matched = {}
    for name, spellings in columns.items():
        for spelling in (renamed[name],) if name in renamed else (*spellings, name):
            if (key := _folded(spelling)) in values:
                matched[name] = values[key]
                break
    return matched


def known_headers(headers: Iterable[str], columns: Columns, renamed: Mapping[str, str]) -> list[str]:
    return [header for header in headers if match_keys({header: None}, columns, renamed)]


@lru_cache(maxsize=1024)
def _folded(header: str) -> str:
    return re.sub(r"[\s_-]+", "", header.casefold())


class UnknownColumns(UserError):
    """A file lacks a column that it needs."""


def unknown_columns(
    where: str, found: Iterable[str], missing: Iterable[str], columns: Columns, renamed: Mapping[str, str]
) -> UserError:
    wanted = "; ".join(
        f"{name} (headed {' or '.join([renamed[name]] if name in renamed else columns[name])})" for name in missing
    )
    listed = ", ".join(repr(header[:40]) for header in islice(found, 30)) or "none"
    return UnknownColumns(f"{where} has no column for {wanted}. Found: {listed}. Name yours with --column NAME=HEADER")


def first_rows(location: Location) -> list[list[str]]:
    """The first lines that are not blank, cut at every separator, without regard to quotes."""
    lines = read_start(location).splitlines()[:_HEADER_LINES]
    rows = [[cell.strip(' "') for cell in re.split(r"[,;|\t]", line)] for line in lines]
    return [cells for cells in rows if any(cells)]


def table_rows(
    location: Location, columns: Columns, required: Sequence[str], renamed: Mapping[str, str] = _NOT_RENAMED
) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and trimmed cells of each CSV or TSV row. A column that the file lacks is left out."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    with open_text(location) as file:
        lines = _lines(file, location)
        head = list(islice(lines, _HEADER_LINES))
        above, separator, header = _find_header(location, head, columns, required, renamed)
        positions = match_keys({cell: index for index, cell in enumerate(header)}, columns, renamed)
        for index in positions.values():
            if sum(_folded(cell) == _folded(header[index]) for cell in header) > 1:
                raise UserError(f"{location} has two columns headed {header[index]!r}. Rename one")
        for number, cells in _rows(location, chain(head[above + 1 :], lines), separator, above + 2, header):
            yield number, {name: "" if cells[at] in MISSING_VALUES else cells[at] for name, at in positions.items()}


def _find_header(
    location: Location, head: list[str], columns: Columns, required: Sequence[str], renamed: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    """The number of lines above the header, the separator, and the header's cells."""
    needed = [name for name in columns if name in required or name in renamed]

    def missing(cells: list[str]) -> list[str]:
        found = match_keys(dict.fromkeys(cells), columns, renamed)
        return [name for name in needed if name not in found]

    def likeness(cells: list[str]) -> tuple[int, int]:
        return -len(missing(cells)), len(match_keys(dict.fromkeys(cells), columns, renamed))

    candidates = [
        (above, separator, [cell.strip() for cell in cells])
        for above, line in enumerate(head)
        if line.strip(_SEPARATORS + " \r\n")
        for separator in _SEPARATORS
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
    ]
    if not candidates:
        raise empty_file(location)
    above, separator, header = max(candidates, key=lambda candidate: likeness(candidate[2]))
    if not likeness(header)[1]:
        # No header is known, so show the first line that looks like one.
        split = [cells for _, _, cells in candidates if sum(map(bool, cells)) > 1]
        header = split[0] if split else header
    if missing(header):
        raise unknown_columns(str(location), header, missing(header), columns, renamed)
    return above, separator, header


def _rows(
    location: Location, lines: Iterator[str], separator: str, first: int, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    last_line = ""

    def remembered() -> Iterator[str]:
        nonlocal last_line
        for line in lines:
            last_line = line
            yield line

    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=True, strict=True)
    number = first
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and cells != header:
                counts = f"{location} line {number} has {len(cells)} cells, and the header has {len(header)}"
                if any(cells[len(header) :]):
                    raise UserError(f"{counts}. Put double quotes around cells that hold {separator!r}")
                if any(header[len(cells) :]) and not last_line.endswith(("\n", "\r")):
                    raise UserError(f"{counts}: the file looks truncated")
                yield number, cells + [""] * (len(header) - len(cells))
            number = first + reader.line_num
    except csv.Error as error:
        where = f"{location} line {number}"
        if "field limit" in str(error):
            raise oversized_record(where) from None
        if "end of data" in str(error):
            raise UserError(f"{where} opens a quote that never closes: the file looks truncated") from None
        raise UserError(f"{where} is not valid CSV: {error}. Double each quote inside a quoted cell") from None
