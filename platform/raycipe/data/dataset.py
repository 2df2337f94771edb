"""Reading a prepared dataset."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raycipe.data.manifest import (
    MANIFEST,
    REPAIR,
    CountsDocument,
    Manifest,
    OtherReferences,
    Shard,
    id_hash,
    is_work_folder,
)
from raycipe.errors import Damaged, UserError
from raycipe.storage.documents import is_sound, passing_over_damage
from raycipe.storage.location import Location, NotFound, locate
from raycipe.storage.store import Store, StoreLike, is_name, open_store
from raycipe_models.corpus import Counts
from raycipe_models.records import SPLITS, columns_with, to_table, with_cue_columns
from raycipe_models.seeds import derive_seed


@dataclass(frozen=True)
class Piece:
    """Some rows of one shard; all of them if `rows` is None. Small and picklable."""

    file: Location
    shard: Shard
    rows: tuple[int, ...] | None = None

    def __len__(self) -> int:
        return self.shard.procedures if self.rows is None else len(self.rows)

    def verified_bytes(self) -> bytes:
        try:
            data = self.file.read_bytes()
        except NotFound as error:
            raise NotFound(f"{error}. {REPAIR}") from None
        if hashlib.sha256(data).hexdigest() != self.shard.sha256:
            raise Damaged(f"{self.file} is damaged (wrong checksum). {REPAIR}")
        return data

    def read(self, streams: Sequence[str] = ()) -> pa.Table:
        table = pq.ParquetFile(pa.BufferReader(self.verified_bytes())).read(columns_with(streams), use_threads=False)
        return with_cue_columns(table if self.rows is None else table.take(list(self.rows)))


@dataclass(frozen=True)
class Dataset:
    root: Location
    manifest: Manifest

    @classmethod
    def open(cls, root: Location) -> Self:
        return cls(root, Manifest.read(root / MANIFEST))

    @classmethod
    def find(cls, name_or_uri: str, store: Store) -> Self | None:
        """The prepared dataset of that name or at that place, if there is one."""
        roots = [store.folder("dataset", name_or_uri)] if is_name(name_or_uri) else []
        for root in [*roots, locate(name_or_uri).target()]:
            if (root / MANIFEST).is_file() and (
                b'"format_version"' in (root / MANIFEST).read_bytes()[:64] or any(map(is_work_folder, root.children()))
            ):
                return cls.open(root)
        return None

    @classmethod
    def with_fingerprint(cls, fingerprint: str, places: Sequence[str], store: Store) -> Self | None:
        """The first of these names or URIs that still holds that very data."""
        found = (cls.find(place, store) for place in places)
        return next((each for each in found if each and each.manifest.fingerprint == fingerprint), None)

    @property
    def name(self) -> str:
        return self.manifest.name

    def counts(self) -> Counts:
        return CountsDocument.read(self.root / self.manifest.counts_path)

    def other_references(self) -> OtherReferences:
        path = self.manifest.references_path
        return OtherReferences.read(self.root / path) if path else OtherReferences()

    def damaged_files(self) -> list[str]:
        """The paths of those that are changed or missing. It reads them all."""
        manifest = self.manifest
        readers: dict[str | None, Callable[[], object]] = {
            manifest.counts_path: self.counts,
            manifest.references_path: self.other_references,
            manifest.ids_path: self._id_hashes,
            **{shard.path: Piece(self.root / shard.path, shard).verified_bytes for shard in manifest.shards},
        }
        return [path for path, read in readers.items() if path and not is_sound(read)]

    def size(self, split: str) -> int:
        return sum(shard.procedures for shard in self.manifest.shards if shard.split == split)

    def check_split(self, split: str) -> None:
        if not self.size(split):
            others = ", ".join(name for name in SPLITS if self.size(name))
            raise UserError(f"dataset {self.name} has no split {split!r}; choose with --split from: {others}")

    def pieces(self, split: str, limit: int | None = None, seed: int = 0) -> list[Piece]:
        """A split in stored order, or a seeded subset of `limit` of its records."""
        shards = [shard for shard in self.manifest.shards if shard.split == split]
        size = self.size(split)
        if limit is None or limit >= size:
            return [Piece(self.root / shard.path, shard) for shard in shards]
        chosen = np.sort(np.random.default_rng(derive_seed(seed, split)).permutation(size)[:limit])
        pieces, first = [], 0
        for shard in shards:
            rows = chosen[(chosen >= first) & (chosen < first + shard.procedures)] - first
            if len(rows):
                pieces.append(Piece(self.root / shard.path, shard, tuple(rows.tolist())))
            first += shard.procedures
        return pieces

    def select(self, ids: Sequence[str]) -> pa.Table:
        """These records of any split, in this order and with all their streams."""
        ids = [ids] if isinstance(ids, str) else ids
        wanted, streams = pa.array(ids, pa.string()), list(self.manifest.streams)
        found = [to_table([], {name: self.manifest.streams[name].width for name in streams})]
        lacking = set(ids)
        for shard in self._shards_that_may_hold(ids):
            if not lacking:
                break
            table = Piece(self.root / shard.path, shard).read(streams)
            found.append(table.filter(pc.is_in(table["id"], wanted)))
            lacking -= set(found[-1]["id"].to_pylist())
        records = pa.concat_tables(found[1:] or found)
        rows = pc.index_in(wanted, records["id"].combine_chunks())
        if missing := wanted.filter(rows.is_null()).to_pylist():
            raise UserError(f"the dataset {self.name} has no record {', '.join(missing)}")
        return records.take(rows)

    def _id_hashes(self) -> np.ndarray | None:
        if self.manifest.ids_path is None:
            return None
        data = (file := self.root / self.manifest.ids_path).read_bytes()
        is_whole = len(data) == 4 * sum(shard.procedures for shard in self.manifest.shards)
        if not is_whole or self.manifest.ids_sha256 not in (None, hashlib.sha256(data).hexdigest()):
            raise Damaged(f"{file} is damaged. {REPAIR}")
        return np.frombuffer(data, "<u4")

    def _shards_that_may_hold(self, ids: Sequence[str]) -> list[Shard]:
        shards = self.manifest.shards
        hashes = None
        with suppress(NotFound), passing_over_damage():  # it only saves time
            hashes = self._id_hashes()
        if hashes is None:
            return shards
        positions = np.flatnonzero(np.isin(hashes, list(map(id_hash, ids))))
        ends = np.cumsum([shard.procedures for shard in shards])
        return [shards[index] for index in np.unique(np.searchsorted(ends, positions, "right"))]


def load_dataset(name_or_uri: str, store: StoreLike = None) -> Dataset:
    """A dataset that is already prepared."""
    store = open_store(store)
    if dataset := Dataset.find(name_or_uri, store):
        return dataset
    raise UserError(f"there is no prepared dataset {name_or_uri!r} in {store}: make one with `raycipe prepare`")


def rebatch(tables: Iterable[pa.Table], sizes: Iterable[int]) -> Iterator[pa.Table | None]:
    """Cut a stream of tables into batches of exactly these sizes; None stands for a size of 0."""
    source = iter(tables)
    held: list[pa.Table] = []
    for size in sizes:
        while sum(map(len, held)) < size:
            table = next(source, None)
            if table is None:
                raise RuntimeError("the data ended before the plan did")
            held.append(table)
        if size == 0:
            yield None
            continue
        joined = pa.concat_tables(held)
        held = [joined.slice(size)] if len(joined) > size else []
        yield joined.slice(0, size)
