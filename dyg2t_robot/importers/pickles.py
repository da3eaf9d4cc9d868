"""Reads pickles of arrays and plain containers. Nothing that a file names is imported or called."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from dyg2t_robot.errors import reading
from dyg2t_robot.importers.parsing import require_small


class _Dtype:
    """NumPy's own would let a file declare raw bytes to be pointers."""

    def __init__(self, code: str, *_: Any) -> None:
        self._code = code
        self._order: Any = "="

    def __setstate__(self, state: tuple) -> None:
        self._order = state[1]

    def numbers(self, content: bytes) -> np.ndarray:
        if (dtype := np.dtype(str(self._code))).kind not in "biuf":
            raise ValueError(f"it has an array of {dtype}, where numbers are needed")
        return np.frombuffer(content, dtype.newbyteorder(self._order))


class _Array:
    """Holds an array's bytes until `np.asarray` asks for them."""

    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def __setstate__(self, state: tuple) -> None:
        _, shape, dtype, by_columns, content = state
        self._parts = content, dtype, shape, "F" if by_columns else "C"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        content, stored, shape, order, *axes = self._parts
        numbers = stored.numbers(content)
        # An array whose axes were swapped is stored as it lay in memory, with their order.
        array = numbers.reshape(shape).transpose(*axes) if axes else numbers.reshape(shape, order=order)
        return np.array(array, dtype)


_STAND_INS: dict[str, Any] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": None,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.numeric._frombuffer": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, content: dtype.numbers(content).item(),
    "collections.OrderedDict": dict,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    # Protocol 2 has no bytes.
    "_codecs.encode": lambda text, _: str.encode(text, "latin1"),
    "builtins.bytes": lambda: b"",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = f"{module}.{name}".replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if key not in _STAND_INS:
            raise ValueError(f"it asks for {module}.{name}, and only arrays and plain containers are read")
        return _STAND_INS[key]


def read_pickle(path: Path) -> Any:
    """Pass each array in the result through `np.asarray`."""
    with reading(path), path.open("rb") as file:
        require_small(path.stat().st_size)
        return _Unpickler(file).load()
