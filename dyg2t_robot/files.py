"""Atomic writes, manifests, and one writer to a folder."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from dyg2t_robot.errors import BadInput, reading

FORMAT_VERSION = 1


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a hidden name for a file or a folder, which becomes `path` once it is whole."""
    partial = path.with_name(f".partial-{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(partial, ignore_errors=True)
    try:
        yield partial
        partial.replace(path)
    finally:  # On a full disk, half a file would hold on to the room that a new start needs.
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomically(path) as partial:
        partial.write_bytes(content)


def write_arrays(path: Path, **arrays: Any) -> None:
    with atomically(path) as partial:
        np.savez(partial, **arrays)


def write_manifest(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION} | content, indent=1, allow_nan=False)
    write_bytes(path, f"{text}\n".encode())


def read_manifest(path: Path) -> dict[str, Any]:
    with reading(path):
        content = json.loads(path.read_bytes())
        if "format_version" not in content:
            raise ValueError("it has no format_version")
        if (version := content.pop("format_version")) > FORMAT_VERSION:
            raise BadInput(
                f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade"
            )
    return content


def require_new(path: Path) -> Path:
    if (path := Path(path)).exists():
        raise BadInput(f"{path} exists, and nothing is overwritten; choose a new name")
    return path


def require_unused(folder: Path) -> None:
    """Refuse a folder that holds anything but hidden files."""
    if folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise BadInput(f"{folder} is in use, and nothing is overwritten; choose a new --out")


def begin_or_resume(path: Path, content: dict[str, Any]) -> None:
    """Write the manifest of an unused folder, or check that the one there says the same."""
    if not path.exists():
        require_unused(path.parent)
        write_manifest(path, content)
    elif differing := [
        key for key, value in read_manifest(path).items() if _differs(value, content.get(key))
    ]:
        raise BadInput(f"{path.parent} was begun with other {' and '.join(differing)}; choose a new --out")


def _differs(stored: Any, now: Any) -> bool:
    """Settings that a later release added do not count."""
    if isinstance(stored, dict) and isinstance(now, dict):
        return any(_differs(value, now.get(key)) for key, value in stored.items())
    return bool(stored != now)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other commands from writing into it meanwhile."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise BadInput(f"another command is writing into {folder}") from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise BadInput(f"cannot write into {folder}: {error.strerror}") from error
    with lock:
        yield
