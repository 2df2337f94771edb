"""Arrays from NumPy, HDF5, safetensors and PyTorch files and from pickles. No file can run code."""

import io
import pickle
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import h5py
import numpy as np

from raycipe.errors import UserError
from raycipe.formats.limits import MAX_ARRAY_BYTES
from raycipe.storage.location import Location

_NUMBER_TYPE = re.compile(r"[fiu]\d+")

ARCHIVE_SUFFIXES = (".npz", ".h5", ".hdf5")
_PICKLE_SUFFIXES = (".pkl", ".pickle")
_MAP_SUFFIXES = (*_PICKLE_SUFFIXES, ".pt", ".pth", ".safetensors")
"""Files that are loaded whole."""


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not _NUMBER_TYPE.fullmatch(code):
            raise pickle.UnpicklingError(f"it holds an array of type {code}, not of numbers")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for NumPy's own, which would restore any object, and trusts the file about its memory."""

    def __init__(self, *_: object) -> None:
        self.array = np.zeros(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, data = state
        self.array = np.frombuffer(data, dtype.dtype).reshape(shape, order="F" if is_fortran else "C")

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        return self.array


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> _Array:
    array = _Array()
    array.__setstate__((1, shape, dtype, order == "F", data))
    return array


def _storage(data: bytes) -> Any:
    import torch

    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


def _tensor(storage: Any, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object) -> _Array:
    import torch

    array = _Array()
    flat = torch.empty(0, dtype=storage.dtype).set_(storage._untyped_storage)
    array.array = flat.as_strided(shape, strides, offset).float().numpy()
    return array


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "torch.storage._load_from_bytes": _storage,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "collections.OrderedDict": lambda *items: dict(*items),
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # how protocol 2 writes bytes
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        known = _STAND_INS.get(f"{module}.{name}".replace("numpy._core.", "numpy.core."))
        if known is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return known


def load_arrays(file: IO[bytes]) -> Any:
    """Plain Python values, in which each array or tensor is something that `np.asarray` takes."""
    return _ArrayUnpickler(file).load()


class BadArray(Exception):
    """The message completes a sentence that begins with the array's place."""


@dataclass(frozen=True)
class ArrayFile:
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
        return _read_array(file)


def _read_array(file: IO[bytes]) -> np.ndarray:
    """NumPy sets memory aside for whatever shape the header states."""
    is_first_format = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_format else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    _check_size(shape, dtype.itemsize)
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _read_member(archive: ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as file:
        return _read_array(file)


def _read_dataset(dataset: h5py.Dataset) -> object:
    _check_size(dataset.shape or (), dataset.dtype.itemsize)
    return dataset[()]


def _check_size(shape: Sequence[int], item_bytes: int = 4) -> None:
    if prod(shape) * max(item_bytes, 4) > MAX_ARRAY_BYTES:
        raise BadArray(
            f"has the shape {list(shape)}, which is over the limit of {MAX_ARRAY_BYTES >> 30} GiB for one array. "
            "If it is not damaged, save fewer rows a second"
        )


@contextmanager
def open_archive(location: Location) -> Iterator[ArrayFile]:
    with _local(location) as path, ExitStack() as stack:
        with _explained():
            if location.name.lower().endswith(".npz"):
                npz = stack.enter_context(ZipFile(path))
                members = {member.removesuffix(".npy"): member for member in npz.namelist()}
                archive = ArrayFile(list(members), lambda name: _read_member(npz, members[name]))
            elif location.name.lower().endswith(_MAP_SUFFIXES):
                arrays = _load_map(path, location.name.lower())
                stack.callback(arrays.clear)
                archive = ArrayFile(list(arrays), arrays.__getitem__)
            else:
                hdf5 = stack.enter_context(h5py.File(path, "r"))
                paths: list[str] = []
                hdf5.visit(paths.append)
                names = [name for name in paths if isinstance(hdf5[name], h5py.Dataset)]
                archive = ArrayFile(names, lambda name: _read_dataset(hdf5[name]))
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
    if not hasattr(value, "detach"):
        return value
    _check_size(value.shape)  # with strides of 0, a small file can hold any shape
    return value.detach().float()


def as_rows(array: np.ndarray) -> np.ndarray:
    """The array as finite float32 `[rows, width]`."""
    if array.dtype.kind not in "fiu":
        raise BadArray(f"holds {array.dtype} values, not numbers")
    if array.size == 0:
        raise BadArray(f"is empty: its shape is {list(array.shape)}")
    if array.ndim != 2:
        raise BadArray(f"has the shape {list(array.shape)}, not [rows, width]")
    _check_size(array.shape)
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
    except (BadArray, UserError):
        raise
    except Exception as error:  # the parsers of these formats raise many kinds
        if "allow_pickle" in str(error):
            raise BadArray("holds pickled objects, which are never loaded: save plain arrays") from None
        raise BadArray(f"is damaged or of another format ({error})") from None
