"""A dictionary on disk, so that memory does not grow with the number of records or videos."""

import pickle
import sqlite3
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

ValueT = TypeVar("ValueT")


class ScratchTable(Generic[ValueT]):
    """Iterates over its values in the order in which their keys were first set."""

    def __init__(self) -> None:
        # With no name, SQLite uses a temporary file that vanishes with the process, however that ends.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE items (key BLOB UNIQUE, value BLOB)")

    def __setitem__(self, key: str, value: ValueT) -> None:
        upsert = "INSERT INTO items VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        self._database.execute(upsert, (_blob(key), pickle.dumps(value)))

    def add(self, key: str, value: ValueT) -> bool:
        """False, and nothing changes, if the key is taken."""
        row = (_blob(key), pickle.dumps(value))
        return self._database.execute("INSERT OR IGNORE INTO items VALUES (?, ?)", row).rowcount == 1

    def __contains__(self, key: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM items WHERE key = ?", (_blob(key),)).fetchone())

    def get(self, key: str) -> ValueT | None:
        row = self._database.execute("SELECT value FROM items WHERE key = ?", (_blob(key),)).fetchone()
        return pickle.loads(row[0]) if row else None

    def starting_with(self, prefix: str) -> list[tuple[str, ValueT]]:
        query = "SELECT key, value FROM items WHERE key >= ? AND key < ? ORDER BY key"
        rows = self._database.execute(query, (_blob(prefix), _blob(prefix) + b"\xff"))
        return [(key.decode(errors="surrogatepass"), pickle.loads(value)) for key, value in rows]

    def __len__(self) -> int:
        return self._database.execute("SELECT count(*) FROM items").fetchone()[0]

    def __iter__(self) -> Iterator[ValueT]:
        return (pickle.loads(value) for (value,) in self._database.execute("SELECT value FROM items ORDER BY rowid"))

    def by_key(self) -> Iterator[ValueT]:
        return (pickle.loads(value) for (value,) in self._database.execute("SELECT value FROM items ORDER BY key"))


def _blob(key: str) -> bytes:
    return key.encode(errors="surrogatepass")
