"""The `text` stream, from files that map each record's id to one row a step."""

from collections.abc import Sequence

import numpy as np

from raycipe.data.manifest import Tally
from raycipe.data.readers.annotations import id_spellings
from raycipe.data.readers.base import Reading, Unusable
from raycipe.errors import UserError
from raycipe.formats.arrays import BadArray, array_files, as_rows, open_archive, read_npy
from raycipe.formats.files import visible_files
from raycipe.storage.location import Location
from raycipe.storage.scratch_table import ScratchTable
from raycipe_models.records import Procedure


def attach_text_features(records: Reading, source: Location, skip_missing: bool) -> Reading:
    """Records without matching rows are counted to the end, and then named in one error, unless `skip_missing`."""
    files = array_files(info.location for info in visible_files(source))
    if not files:
        raise UserError(
            f"--text-features {source} has no feature files. "
            "It takes .npz, HDF5, .safetensors, .pt or .pkl files that map each id to a [steps, width] array"
        )
    return _attach(records, source, files, skip_missing)


def _attach(records: Reading, source: Location, files: Sequence[Location], skip_missing: bool) -> Reading:
    faults, matched = Tally(), False
    features = _RowsById(files)
    for record in records:
        if isinstance(record, Procedure):
            if fault := _fill(record, features.find(record.id)):
                faults.add(fault.reason, fault.where)
                yield fault
                continue
            matched = True
        if skip_missing or not faults.counts:
            yield record
    if faults.counts and not (skip_missing and matched):
        fix = "Add or mend them, or leave those records out with --skip-missing-features"
        raise UserError(
            f"the text features in {source} do not fit the records: {faults.describe()}. "
            + (fix if matched else "None fits: key the arrays by record id, and give each one row a step")
        )


def _fill(record: Procedure, rows: np.ndarray | None) -> Unusable | None:
    if rows is None:
        return Unusable("missing_text_features", record.id)
    if len(rows) != len(record.steps):
        return Unusable("mismatched_text_features", f"{record.id}, with {len(rows)} rows for {len(record.steps)} steps")
    for index, step in enumerate(record.steps):
        if step.sentence:
            step.streams["text"] = rows[index : index + 1]
    return None


class _RowsById:
    """Copies file after file to an index on disk until the id is found, so any order fits in memory."""

    def __init__(self, files: Sequence[Location]) -> None:
        self._files = iter(files)
        self._width: tuple[int, str] | None = None
        self._index: ScratchTable[tuple[str, np.ndarray]] = ScratchTable()

    def find(self, id_: str) -> np.ndarray | None:
        while True:
            if (rows := self._stored(id_)) is not None:
                return rows
            if (file := next(self._files, None)) is None:
                break
            self._add(file)
        # Only now, as a later file might have held the very id.
        return next((rows for name in id_spellings(id_)[1:] if (rows := self._stored(name)) is not None), None)

    def _stored(self, id_: str) -> np.ndarray | None:
        found = self._index.get(id_)
        return found[1] if found else None

    def _add(self, file: Location) -> None:
        place = str(file)
        try:
            if file.name.lower().endswith(".npy"):
                self._insert(file.name.rpartition(".")[0], place, read_npy(file))
                return
            with open_archive(file) as archive:
                for name in archive.names:
                    place = f"{file}[{name}]"
                    self._insert(name, str(file), archive.read(name))
        except BadArray as error:
            raise UserError(f"{place} {error}") from None

    def _insert(self, id_: str, file: str, array: np.ndarray) -> None:
        if not array.size:  # a recipe without steps, which is dropped and counted as such
            return
        rows = as_rows(array)
        width, first = self._width = self._width or (rows.shape[1], f"{file}[{id_}]")
        if rows.shape[1] != width:
            raise BadArray(f"has width {rows.shape[1]}, but {first} has {width}")
        if earlier := self._index.get(id_):
            raise BadArray(f"is also in {earlier[0]}: keep one")
        self._index[id_] = file, rows
