"""Numba compilation with an on-disk cache that follows a kernel's imports."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

_IMPORT_PATTERN = re.compile(r"^(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `numba.njit(**options)` with a disk cache keyed on every source file that the kernel imports.

    Numba compiles callees and global constants into the caller, but invalidates the cache only when the
    caller's own file changes. It names cache files by `__qualname__`, so the digest is appended there.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_hash_imported_sources(function.__module__)}"
        return njit(cache=True, **options)(function)

    return decorate


@cache
def _hash_imported_sources(module_name: str) -> str:
    """Hash the module and its transitive top-level imports from its own package and from `hardware`."""
    module_path = Path(str(sys.modules[module_name].__file__))
    source_root = module_path.parents[module_name.count(".")]
    packages = {module_name.partition(".")[0], "hardware"}
    sources: dict[str, str] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        path = source_root / f"{name.replace('.', '/')}.py"
        if name in sources or name.partition(".")[0] not in packages or not path.is_file():
            continue
        sources[name] = path.read_text(encoding="utf-8")
        for parent, members, module in _IMPORT_PATTERN.findall(sources[name]):
            pending += [module or parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))]
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:12]
