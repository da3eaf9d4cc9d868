"""A list that need not fit in memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload


class Lazy[T](Sequence[T]):
    """`make(key)` for each key, made whenever it is asked for and never kept."""

    def __init__(self, make: Callable[[Any], T], keys: Sequence[Any]) -> None:
        self._make, self._keys = make, keys

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self._keys)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        keys = self._keys[index]
        return Lazy(self._make, keys) if isinstance(index, slice) else self._make(keys)
