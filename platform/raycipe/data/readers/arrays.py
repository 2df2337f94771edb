"""Arrays from `.npy`, `.npz` and HDF5 files. Nothing is ever unpickled."""

import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import h5py
import numpy as np

from raycipe.runtime.location import Location

ARCHIVE_SUFFIXES = (".npz", ".h5", ".hdf5")


class BadArray(Exception):
    """The message completes a sentence that begins with the array's place."""


@dataclass(frozen=True)
class Archive:
    """An open file of named arrays. In HDF5, an array's name is its path through the groups."""

    names: Collection[str]
    _get: Callable[[str], object]

    def read(self, name: str) -> np.ndarray:
        with _explained():
            return np.asarray(self._get(name))


def read_npy(location: Location) -> np.ndarray:
    with _local(location) as path, path.open("rb") as file, _explained():
        return np.lib.format.read_array(file, allow_pickle=False)


@contextmanager
def open_archive(location: Location) -> Iterator[Archive]:
    with _local(location) as path, ExitStack() as stack:
        with _explained():
            if location.name.lower().endswith(".npz"):
                file = stack.enter_context(path.open("rb"))
                npz = stack.enter_context(np.lib.npyio.NpzFile(file, allow_pickle=False))
                archive = Archive(npz.files, npz.__getitem__)
            else:
                hdf5 = stack.enter_context(h5py.File(path, "r"))
                paths: list[str] = []
                hdf5.visit(paths.append)
                names = [name for name in paths if isinstance(hdf5[name], h5py.Dataset)]
                archive = Archive(names, lambda name: hdf5[name][()])
        yield archive


def as_rows(array: np.ndarray) -> np.ndarray:
    """The array as finite float32 `[rows, width]`."""
    if array.dtype.kind not in "fiu":
        raise BadArray(f"holds {array.dtype} values, not numbers")
    if array.size == 0:
        raise BadArray(f"is empty: its shape is {list(array.shape)}")
    if array.ndim != 2:
        raise BadArray(f"has the shape {list(array.shape)}, not [rows, width]")
    with np.errstate(over="ignore"):
        rows = array.astype(np.float32, copy=False)
    if (broken := np.flatnonzero(~np.isfinite(rows).all(axis=1))).size:
        kind = "NaN" if np.isnan(rows).any() else "infinite"
        raise BadArray(f"has {kind} values in {broken.size} of {len(rows)} rows, first in row {broken[0]}")
    return rows


@contextmanager
def _local(location: Location) -> Iterator[Path]:
    with location.local_file() as path:
        if path.stat().st_size == 0:
            raise BadArray("is an empty file")
        yield path


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, EOFError, BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise BadArray("holds pickled objects, which are never loaded: save plain arrays") from None
        raise BadArray(f"is damaged or of another format ({error})") from None
