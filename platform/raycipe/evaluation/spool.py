"""Records by id, kept on disk so that a corpus of any size can be joined and read twice."""

import json
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from raycipe.evaluation.examples import Prediction, Reference

RecordT = TypeVar("RecordT", Prediction, Reference)


class Spool(Generic[RecordT]):
    def __init__(self, kind: type[RecordT], records: Iterable[RecordT] = ()) -> None:
        self._kind: type[RecordT] = kind
        # With no name, SQLite uses a temporary file that vanishes with the process, however that ends.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE records (id BLOB PRIMARY KEY, record TEXT)")
        for record in records:
            if not self.add(record):
                raise ValueError(f"the id {record.id!r} occurs twice")

    def add(self, record: RecordT) -> bool:
        """False, and nothing is added, if the id is taken."""
        row = (_key(record.id), json.dumps(record, default=vars))
        return self._database.execute("INSERT OR IGNORE INTO records VALUES (?, ?)", row).rowcount == 1

    def put(self, record: RecordT) -> None:
        """Add it, or replace the record of its id."""
        row = (_key(record.id), json.dumps(record, default=vars))
        self._database.execute("REPLACE INTO records VALUES (?, ?)", row)

    def get(self, id: str) -> RecordT | None:
        row = self._database.execute("SELECT record FROM records WHERE id = ?", (_key(id),)).fetchone()
        return self._kind(**json.loads(row[0])) if row else None

    def __contains__(self, id: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM records WHERE id = ?", (_key(id),)).fetchone())

    def __len__(self) -> int:
        return self._database.execute("SELECT count(*) FROM records").fetchone()[0]

    def __iter__(self) -> Iterator[RecordT]:
        """In order of id, so that no result depends on the order of a file."""
        for (record,) in self._database.execute("SELECT record FROM records ORDER BY id"):
            yield self._kind(**json.loads(record))


def _key(id: str) -> bytes:
    return id.encode(errors="surrogatepass")
