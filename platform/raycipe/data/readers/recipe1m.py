"""Recipe1M+: recipes in `layer1.json`, and their ingredients' names in `det_ingrs.json`."""

import json
import logging
import re
import sqlite3
from collections.abc import Generator
from contextlib import closing

from raycipe.data.options import ReadOptions
from raycipe.data.readers.base import Adjusted, Reading
from raycipe.data.readers.files import empty_file
from raycipe.data.readers.json_stream import json_records
from raycipe.data.readers.recipe_files import recipe_records
from raycipe.data.readers.recipe_records import read_recipe
from raycipe.errors import UserError
from raycipe.runtime.location import Location
from raycipe_models.records import Procedure

logger = logging.getLogger(__name__)

_TOKEN_GAP = re.compile(r" ([-/]) | (') ?(?=s\b)| ([',%.!®™])")


def read_recipe1m(layer: Location, detections: Location | None, options: ReadOptions) -> Reading:
    records = recipe_records(layer, options.columns)
    if detections is None:
        logger.warning("%s has no det_ingrs.json beside it: ingredient names come from the raw lines", layer)
        for record in records:
            yield from read_recipe(record, options, split_by_default=False)
        return
    with closing(_NamesById(detections)) as detected:
        for record in records:
            names = None
            if record.fields is not None:
                names = detected.take(str(record.fields.get("id")))
                if names is not None:
                    record.fields |= {"names": names, "ingredients": None}
            for result in read_recipe(record, options, split_by_default=False):
                if names is None and isinstance(result, Procedure):
                    yield Adjusted("not_in_det_ingrs", record.where)
                yield result


class _NamesById:
    """Reads ahead to the id that is asked for. What it passes waits on disk, so any order fits in memory."""

    def __init__(self, location: Location) -> None:
        self._entries = _entries(location)
        # The empty name gives a temporary file that SQLite deletes.
        self._passed = sqlite3.connect("", check_same_thread=False)
        self._passed.execute("CREATE TABLE names (id TEXT PRIMARY KEY, names TEXT)")
        self._in_order = True

    def take(self, identifier: str) -> list[str] | None:
        if not self._in_order:
            row = self._passed.execute("SELECT names FROM names WHERE id = ?", (identifier,)).fetchone()
            if row:
                return json.loads(row[0])
        for other, names in self._entries:
            if other == identifier:
                return names
            self._in_order = False
            self._passed.execute("INSERT OR IGNORE INTO names VALUES (?, ?)", (other, json.dumps(names)))
        return None

    def close(self) -> None:
        self._entries.close()
        self._passed.close()


def _entries(location: Location) -> Generator[tuple[str, list[str]], None, None]:
    number = 0
    for number, (_, entry) in enumerate(json_records(location, lambda key: key == "valid"), 1):
        try:
            pairs = zip(entry["ingredients"], entry["valid"], strict=True)
            named = str(entry["id"]), [_untokenized(item["text"]) for item, valid in pairs if valid]
        except (KeyError, TypeError, ValueError):
            raise UserError(
                f"{location} record {number} is not as Recipe1M+ has it: it needs an id, ingredients "
                "with a text each, and a list `valid` of the same length"
            ) from None
        yield named
    if not number:
        raise empty_file(location)


def _untokenized(name: str) -> str:
    """`all - purpose flour` as the directions write it."""
    return _TOKEN_GAP.sub(r"\1\2\3", name)
