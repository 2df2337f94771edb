"""A report as one HTML file that asks the network for nothing."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from raycipe.reports.charts import Chart
from raycipe.reports.tables import Score, Table, heading
from raycipe.runtime.documents import now
from raycipe.runtime.tables import cell

SYNTHETIC = "The data is synthetic: these figures say nothing about real cooking."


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
    """A file of `templates/`."""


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
    script = _asset(page.script) if page.script else Markup()
    return environment.get_template("page.html").render(
        page=page,
        style=_asset("style.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        made=readable_time(now()),
    )


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text("utf-8"))


def readable_time(timestamp: str) -> str:
    return f"{timestamp[:16].replace('T', ' ')} UTC"


def duration(seconds: float) -> str:
    size, unit = (3600, "hours") if seconds >= 7200 else (60, "minutes") if seconds >= 120 else (1, "seconds")
    return f"{seconds / size:,.0f} {unit}"
