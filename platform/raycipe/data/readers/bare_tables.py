"""Small tables that may have no header."""

import csv

from raycipe.data.readers.files import open_text
from raycipe.errors import UserError
from raycipe.runtime.location import Location


def bare_rows(location: Location) -> list[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that is not blank."""
    with open_text(location) as file:
        lines = file.readlines()
    # On a tie the comma loses: it also occurs in numbers and in names.
    separator = max("\t;|,", key=lambda separator: sum(separator in line for line in lines))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise UserError(f"{location} line {reader.line_num} is not valid CSV: {error}") from None
    return [(line, cells) for line, cells in rows if any(cells)]
