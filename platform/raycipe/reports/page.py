"""A report as one HTML file that asks the network for nothing, or in the format that a file's name asks for."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from raycipe.errors import UserError
from raycipe.reports.charts import Chart
from raycipe.reports.exports import EXPORTS
from raycipe.reports.tables import Score, Table, heading
from raycipe.storage.documents import now
from raycipe.storage.location import Location
from raycipe.utils.terminal import cell

SYNTHETIC = "The data is synthetic: these figures say nothing about real cooking."

HTML = (".html", ".htm")


@dataclass(frozen=True)
class Part:
    """A macro of `templates/parts.html`, and what it shows."""

    macro: str
    content: Any


@dataclass(frozen=True)
class Section:
    title: str
    intro: str = ""
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    part: Part | None = None


@dataclass(frozen=True)
class Page:
    kind: str
    title: str
    facts: Mapping[str, str]
    sections: Sequence[Section]
    warnings: Sequence[str] = ()
    exported: Sequence[Section] = ()
    """Whose tables go into Markdown, CSV and LaTeX."""
    script: str | None = None
    """A file of `templates/`, besides the one that every page has."""


def as_html(page: Page) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(heading=heading, cell=cell)
    environment.tests["score"] = lambda value: isinstance(value, Score)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = Markup("\n").join(_asset(name) for name in (page.script, "tables.js") if name)
    return environment.get_template("page.html").render(
        page=page,
        style=_asset("style.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        made=readable_time(now()),
    )


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text("utf-8"))


def quoted(names: Iterable[str]) -> str:
    """A run may be called `text` or `best`, which would read as part of the sentence."""
    *others, last = (f'"{name}"' for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def readable_time(timestamp: str) -> str:
    return f"{timestamp[:16].replace('T', ' ')} UTC"


def duration(seconds: float) -> str:
    size, unit = (3600, "hours") if seconds >= 7200 else (60, "minutes") if seconds >= 120 else (1, "seconds")
    return f"{seconds / size:,.0f} {unit}"


def format_of(file: Location) -> str:
    suffix = PurePosixPath(file.name).suffix.lower()
    if suffix not in (*HTML, *EXPORTS):
        raise UserError(f"cannot tell a format from the name {file.name!r}: end it in .html, {', '.join(EXPORTS)}")
    return suffix


def write_page(page: Page, file: Location) -> None:
    form = format_of(file)
    tables = [table for section in page.exported for table in section.tables if table.rows]
    text = as_html(page) if form in HTML else EXPORTS[form](tables)
    file.target().write_bytes(text.encode(errors="replace"))  # a video's file name need not be valid Unicode
