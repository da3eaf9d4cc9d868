"""Finds and reads other projects' files, as editors, archives and operating systems leave them."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from dyg2t_robot.errors import BadInput, reading

_MAX_BYTES = 4_000_000_000
_MAX_FRAMES = 200_000
_MAX_DEPTH, _MAX_FOLDERS = 6, 20_000


def require_small(size: int) -> None:
    if size > _MAX_BYTES:
        raise ValueError(f"it holds {size / 1e9:.1f} GB, and the limit is {_MAX_BYTES / 1e9:.0f} GB")


def read_text(path: Path) -> str:
    with reading(path):
        require_small(path.stat().st_size)
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content), "replace")


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(read_text(path))


def read_table(path: Path) -> np.ndarray:
    """Rows of numbers. A last row that was cut short is left out."""
    rows = [line.split() for line in read_text(path).splitlines() if line.strip()]
    with reading(path):
        if not rows:
            raise ValueError("it is empty")
        return np.array(rows[:-1] if len(rows[-1]) < len(rows[0]) else rows, float)


def read_array(path: Path) -> np.ndarray:
    with reading(path):
        require_small(path.stat().st_size)
        return np.load(path, allow_pickle=False)


def read_arrays(path: Path, *keys: str) -> list[np.ndarray]:
    with reading(path), np.load(path, allow_pickle=False) as file:
        require_small(sum(member.file_size for member in file.zip.infolist()))
        return [entry(file, key) for key in keys]


def entry(content: Mapping[str, Any], key: str) -> Any:
    if key not in content:
        raise ValueError(f"it has no `{key}`")
    return content[key]


def shaped(name: object, values: Any, *shape: int | str) -> np.ndarray:
    """`values` as an array. A letter in `shape` stands for any size."""
    array = np.asarray(values)
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(isinstance(a, int) and a != b for a, b in sizes):
        raise BadInput(f"{name} has shape {array.shape}, not ({', '.join(map(str, shape))})")
    return array


def make_natural_key(name: str) -> tuple[str | Decimal, ...]:
    """Return alternating text and numbers, so that 2 sorts before 10, equals 002, and follows 1.75."""
    parts = re.split(r"(\d+(?:\.\d+)?)", name.casefold())
    return tuple(Decimal(part) if index % 2 else part for index, part in enumerate(parts))


def list_entries(directory: Path) -> dict[str, Path]:
    """Return the entries that are not hidden, by lower-case name."""
    with reading(directory):
        return {path.name.lower(): path for path in directory.iterdir() if not path.name.startswith(".")}


def numbered(folder: Path, pattern: str) -> dict[int, Path]:
    """What is named like `pattern`, in which # stands for a number, in the order of the numbers."""
    form = re.compile(pattern.replace(".", r"\.").replace("#", r"(\d+)"), re.IGNORECASE)
    matches = (form.fullmatch(path.name) for path in folder.glob("*"))
    return dict(sorted((int(match[1]), folder / match[0]) for match in matches if match))


def span(numbers: Iterable[int]) -> range:
    """From the lowest frame number to the highest, so that missing frames are noticed."""
    if not (found := sorted(numbers)):
        raise BadInput("it has no pictures")
    if found[-1] - found[0] >= _MAX_FRAMES:
        raise BadInput(f"its frames run from {found[0]} to {found[-1]}, and the limit is {_MAX_FRAMES:,}")
    return range(found[0], found[-1] + 1)


def find_folders(source: Path, *patterns: str) -> list[Path]:
    """`source`, or the folders below it, that hold a name like one of `patterns`. Links are followed."""
    matches: Callable[[str], Any] = re.compile("|".join(patterns)).fullmatch
    found, seen = [], set()
    for name, folders, files in os.walk(source, followlinks=True):
        folder = Path(name)
        is_new = (real := folder.resolve()) not in seen
        seen.add(real)
        if len(seen) > _MAX_FOLDERS:
            raise BadInput(f"{source} has over {_MAX_FOLDERS:,} folders; give one nearer to the recordings")
        if is_match := is_new and any(map(matches, folders + files)):
            found.append(folder)
        descend = is_new and not is_match and len(folder.relative_to(source).parts) < _MAX_DEPTH
        folders[:] = sorted(n for n in folders if descend and not n.startswith((".", "__")))
    return found
