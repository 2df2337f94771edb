"""Arrays from NumPy, HDF5, safetensors and PyTorch files and from pickles. No file can run code."""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import h5py
import numpy as np

from raycipe.data.readers.pickles import load_arrays
from raycipe.runtime.location import Location

ARCHIVE_SUFFIXES = (".npz", ".h5", ".hdf5")
_PICKLE_SUFFIXES = (".pkl", ".pickle")
_MAP_SUFFIXES = (*_PICKLE_SUFFIXES, ".pt", ".pth", ".safetensors")
"""Files that are loaded whole."""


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


def array_files(files: Iterable[Location]) -> list[Location]:
    """NumPy and HDF5 files if there are any, as a checkpoint or a pickle beside those is something else."""
    files = list(files)
    plain = [file for file in files if file.name.lower().endswith((".npy", *ARCHIVE_SUFFIXES))]
    return plain or [file for file in files if file.name.lower().endswith(_MAP_SUFFIXES)]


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
            elif location.name.lower().endswith(_MAP_SUFFIXES):
                arrays = _load_map(path, location.name.lower())
                stack.callback(arrays.clear)
                archive = Archive(list(arrays), arrays.__getitem__)
            else:
                hdf5 = stack.enter_context(h5py.File(path, "r"))
                paths: list[str] = []
                hdf5.visit(paths.append)
                names = [name for name in paths if isinstance(hdf5[name], h5py.Dataset)]
                archive = Archive(names, lambda name: hdf5[name][()])
        yield archive


def _load_map(path: Path, name: str) -> dict[str, object]:
    """A lone array is called `features`."""
    try:
        if name.endswith(_PICKLE_SUFFIXES):
            with path.open("rb") as file:
                loaded = load_arrays(file)
        else:
            import torch
            from safetensors.torch import load_file

            is_safetensors = name.endswith(".safetensors")
            loaded = load_file(path) if is_safetensors else torch.load(path, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        cause = "it holds other objects" if "weights_only" in str(error) else str(error).partition("\n")[0]
        raise BadArray(f"cannot be read safely as arrays by id ({cause}). Save a plain dict, or an .npz") from None
    named = loaded if isinstance(loaded, dict) else {"features": loaded}
    return {str(key): _plain(value) for key, value in named.items()}


def _plain(value: Any) -> object:
    """NumPy cannot take a tensor that is bfloat16 or has a gradient."""
    return value.detach().float() if hasattr(value, "detach") else value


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
