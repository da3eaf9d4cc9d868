"""Keeps arrays in files, of which the system holds in memory only what it has room for."""

import mmap
import tempfile
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from scipy.sparse import csr_array

_FIRST_BYTES = 2**24
_LEAST_BYTES = 512  # A view of a smaller array would save nothing.
_ALIGNMENT = 64


class Spill:
    """The files have no name, so they vanish with the last array, or with a kill."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._used, self._size = folder, 0, 0
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """The arrays stay readable."""
        if self._file:
            self._file.close()

    def moved[T](self, record: T) -> T:
        """A dataclass with its arrays on disk, read-only."""
        whole: Any = record
        return replace(
            whole, **{field.name: self._part(getattr(whole, field.name)) for field in fields(whole)}
        )

    def _part(self, part: Any) -> Any:
        if isinstance(part, np.ndarray) and part.nbytes >= _LEAST_BYTES:
            return self._stored(part)
        if isinstance(part, csr_array):
            return csr_array((self._part(part.data), self._part(part.indices), part.indptr), part.shape)
        return self.moved(part) if is_dataclass(part) else part

    def _stored(self, array: np.ndarray) -> np.ndarray:
        if self._file is None or self._used + array.nbytes > self._size:
            self.__exit__()
            # Each file is twice the last, so there are few; what is not written takes no room.
            self._size, self._used = max(2 * self._size, _FIRST_BYTES, array.nbytes), 0
            self._file = tempfile.TemporaryFile(dir=self._folder, prefix=".spill-")  # noqa: SIM115
            self._file.truncate(self._size)
            self._map = mmap.mmap(self._file.fileno(), self._size, access=mmap.ACCESS_READ)
        # Writing through the map would turn a full disk into a crash.
        self._file.seek(offset := self._used)
        self._file.write(array.tobytes())
        self._file.flush()
        self._used += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        return np.ndarray(array.shape, array.dtype, self._map, offset)
