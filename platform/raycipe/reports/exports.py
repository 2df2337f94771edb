"""Tables as Markdown, CSV and LaTeX. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence

from tabulate import tabulate

from raycipe.reports.tables import Cell, Score, Table, heading
from raycipe.utils.terminal import cell

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"}
)


def markdown_text(value: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", " ".join(value.split()))


def as_markdown(tables: Sequence[Table], level: int = 2) -> str:
    text = markdown_text

    def show(value: Cell) -> str:
        if not isinstance(value, Score):
            return text(cell(value))
        return (f"**{value}**" if value.is_best else str(value)) + (f" ({value.range})" if value.interval else "")

    blocks = []
    for table in tables:
        blocks += [f"{'#' * level} {text(table.title)}", _laid_out(table, text, show, "pipe"), text(table.note)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_latex(tables: Sequence[Table]) -> str:
    def text(value: str) -> str:
        return " ".join(value.split()).translate(_LATEX)

    def show(value: Cell) -> str:
        if not isinstance(value, Score):
            return text(cell(value))
        number = rf"\textbf{{{value}}}" if value.is_best else str(value)
        return rf"\shortstack[r]{{{number}\\{{\tiny {value.range}}}}}" if value.interval else number

    blocks = [r"% Needs \usepackage{graphicx}, to shrink a table that is wider than the page."]
    for table in tables:
        lines = [
            r"\begin{table}[htp]",
            r"\centering",
            rf"\caption{{{text(f'{table.title}. {table.note}')}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            _laid_out(table, text, show, "latex_raw") + "}",
            r"\end{table}",
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def as_text(table: Table) -> str:
    return "\n".join(filter(None, [table.title, _laid_out(table, str, cell, "simple"), table.note]))


def _laid_out(table: Table, text: Callable[[str], str], show: Callable[[Cell], str], form: str) -> str:
    keys, numeric = table.columns, table.numeric_columns
    return tabulate(
        [[show(row.get(key)) for key in keys] for row in table.all_rows],
        [text(heading(key)) for key in keys],
        form,
        disable_numparse=True,
        colalign=["right" if key in numeric else "left" for key in keys],
    )


def as_csv(tables: Sequence[Table]) -> str:
    """One sheet, with unrounded numbers. If there are several tables, the first column says whose a row is."""
    rows = []
    for table in tables:
        keys = table.columns
        for row in table.all_rows:
            flat: dict[str, Cell] = {"table": table.title} if len(tables) > 1 else {}
            for key in keys:
                name, value = key.lower().replace(" ", "_"), row.get(key)
                flat[name] = value.value if isinstance(value, Score) else value
                if isinstance(value, Score) and value.interval:
                    flat[f"{name}_low"], flat[f"{name}_high"] = value.interval
                if isinstance(value, Score) and value.deviation is not None:
                    flat[f"{name}_deviation"] = value.deviation
            rows.append(flat)
    columns = list(dict.fromkeys(key for flat in rows for key in flat))
    sheet = io.StringIO()
    writer = csv.writer(sheet, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(flat.get(key)) for key in columns] for flat in rows)
    return sheet.getvalue()


def _inert(value: Cell) -> Cell:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"[\t\r]|\s*[=+\-@＝＋－＠]", value) else value


EXPORTS: dict[str, Callable[[Sequence[Table]], str]] = {".md": as_markdown, ".csv": as_csv, ".tex": as_latex}
