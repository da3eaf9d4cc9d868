"""What the tasks in one process share, such as a network."""

import threading
import uuid
from collections.abc import Callable
from functools import lru_cache
from typing import Any


class OncePerProcess[T]:
    """Made when first called for. It travels to a worker as its recipe."""

    def __init__(self, make: Callable[[], T], key: str | None = None) -> None:
        self._make, self._key = make, key or uuid.uuid4().hex
        self._made: list[T] = []
        self._lock = threading.Lock()

    def __call__(self) -> T:
        with self._lock:
            self._made = self._made or [self._make()]
        return self._made[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _revived, (self._make, self._key)


@lru_cache(2)
def _shelf(key: str) -> dict[str, OncePerProcess[Any]]:
    return {}


def _revived[T](make: Callable[[], T], key: str) -> OncePerProcess[T]:
    return _shelf(key).setdefault(key, OncePerProcess(make, key))
