"""Size limits on input files, checked before their rows are parsed."""

from functools import partial
from pathlib import Path

MAX_BYTES = 2_000_000_000
MAX_ROWS = 10_000_000  # of points, and of faces
BLOCK_BYTES = 1 << 24


def check_file_size(path: Path) -> None:
    """Raise ValueError unless `path` is a non-empty regular file of at most `MAX_BYTES`."""
    size_bytes = path.stat().st_size
    if not path.is_file():
        raise ValueError(f"it is {'a directory' if path.is_dir() else 'not a regular file'}")
    if size_bytes == 0:
        raise ValueError("it is empty")
    if size_bytes > MAX_BYTES:
        raise ValueError(f"it has {size_bytes / 1e6:.0f} MB; the limit is {MAX_BYTES / 1e6:.0f} MB")


def check_row_count(row_count: int, row_name: str = "points") -> int:
    if not 0 <= row_count <= MAX_ROWS:
        raise ValueError(f"it has {row_count:,} {row_name}; the limit is {MAX_ROWS:,}")
    return row_count


def check_complete(actual_count: int, declared_count: int, row_name: str = "points") -> None:
    if actual_count < declared_count:
        raise ValueError(f"it is truncated: it holds {actual_count:,} of its {declared_count:,} {row_name}")


def count_occurrences(path: Path, marker: bytes) -> int:
    """Count `marker` in a file. This is much faster than parsing, so oversized text is rejected early."""
    with path.open("rb") as file:
        return sum(block.count(marker) for block in iter(partial(file.read, BLOCK_BYTES), b""))
