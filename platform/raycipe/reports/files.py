"""A page to a file, in the format that the file's name asks for."""

from pathlib import PurePosixPath

from raycipe.errors import UserError
from raycipe.reports.exports import EXPORTS
from raycipe.reports.page import Page, as_html
from raycipe.runtime.location import Location

HTML = (".html", ".htm")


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
