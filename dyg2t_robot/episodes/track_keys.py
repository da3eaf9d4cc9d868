"""Reads one key of a track file, in the forms that people save it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

# A letter stands for any size.
Shape = tuple[int | str, ...]


def stored(file: Mapping[str, Any], key: str) -> np.ndarray:
    if key not in file:
        raise ValueError(f"it has no `{key}`; its keys are {', '.join(file) or 'none'}")
    try:
        return np.asarray(file[key])
    except ValueError as error:
        raise ValueError(f"`{key}` must be a plain array, not None or a ragged list ({error})") from error


def numbers(file: Mapping[str, Any], key: str, shape: Shape, dtype: type = np.float32) -> np.ndarray:
    found = stored(file, key)
    if key == "times" and found.dtype.kind in "mM" and found.size:
        found = (found - found.flat[0]) / np.timedelta64(1, "s")
    if found.dtype.kind not in "biuf":
        raise ValueError(f"`{key}` holds {found.dtype.name}, not real numbers")
    # Some trackers mark a gap with a huge number, which becomes infinite here.
    with np.errstate(over="ignore"):
        return _fitted(key, found, shape).astype(dtype, order="C")


def flags(file: Mapping[str, Any], key: str, shape: Shape) -> np.ndarray:
    """NaN is false. A gripper's opening or a confidence would otherwise pass for true throughout."""
    found = numbers(file, key, shape)
    if not ((found == 0) | (found == 1) | (found == 255) | np.isnan(found)).all():
        raise ValueError(f"`{key}` must be true or false, and holds other numbers; apply your threshold")
    return found > 0


def label(file: Mapping[str, Any], key: str) -> str:
    """The same for 3, 3.0, [3], "3" and b"3"."""
    values = np.unique(stored(file, key)).tolist()
    texts = (value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values)
    return " ".join(text.removesuffix(".0") for text in texts)


def _fitted(key: str, found: np.ndarray, shape: Shape) -> np.ndarray:
    """Mends only what has one meaning: a missing or extra axis of size 1, and one value for all."""
    if key == "tools" and not found.size:
        return np.zeros((int(shape[0]), 0, 3))
    if key == "tools" and found.shape == (shape[0], 3):
        return found[:, None]
    sizes = [size for size in shape if isinstance(size, int)]
    if len(sizes) < len(shape):
        pairs = zip(shape, found.shape, strict=False)
        if found.ndim == len(shape) and all(isinstance(a, str) or a == b for a, b in pairs):
            return found
    elif found.squeeze().shape == tuple(size for size in sizes if size != 1) or found.size == 0 == min(sizes):
        return found.reshape(sizes)
    elif key in ("grasped", "tool_radius") and found.ndim == 0:
        return np.broadcast_to(found, sizes)
    raise ValueError(f"`{key}` has shape {found.shape}, not ({', '.join(map(str, shape))})")
