"""Arrays out of a pickle, with none of the functions that the file names being imported or run."""

import io
import pickle
import re
from collections.abc import Callable
from typing import IO, Any

import numpy as np

_NUMBER_TYPE = re.compile(r"[fiu]\d+")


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
