"""Lets one function serve both numpy arrays and torch tensors on any device, without importing torch."""

import sys
from typing import Any

import numpy as np

# A numpy array or a torch tensor. Those that are passed together are of one kind.
Array = Any


def library(array: Array) -> Any:
    """numpy or torch, which agree on most names."""
    return sys.modules["torch"] if hasattr(array, "is_cuda") else np


def beside(model: Array, values: Any) -> Array:
    """The values as an array of `model`'s kind, on its device. Lists take numpy's types."""
    xp, values = library(model), np.asarray(values) if library(values) is np else values
    return on_host(values) if xp is np else xp.asarray(values, device=model.device)


def on_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def cast(array: Array, dtype: str) -> Array:
    xp = library(array)
    return xp.asarray(array, dtype=getattr(xp, dtype))


def rows_of(array: Array, index: Array) -> Array:
    """`array[index]`, for which numpy has a way that is several times faster."""
    return array.take(index, axis=0) if isinstance(array, np.ndarray) else array[index]


def indices(mask: Array) -> Array:
    """The flat indices of what is true."""
    return library(mask).where(mask.ravel())[0]


def dots(first: Array, second: Array) -> Array:
    """Over the last axis."""
    if isinstance(first, np.ndarray):
        return np.einsum("...d,...d->...", first, second)
    return (first * second).sum(-1)


def lengths(vectors: Array) -> Array:
    return dots(vectors, vectors) ** 0.5
