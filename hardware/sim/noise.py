"""Precomputed random fields. A random crop of one costs far less than new noise for every pixel."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float32, UInt8
from scipy.special import ndtr, ndtri

Image = Float32[np.ndarray, "height width"]

_MARGIN_PX = 256
# Gaussian components of the disparity noise: horizontal and vertical sigma in radians, and variance fraction.
_NOISE_COMPONENTS = (
    (0.002, 0.002, 0.04),
    (0.0115, 0.0075, 0.78),
    (0.022, 0.012, 0.12),
    (0.05, 0.05, 0.06),
)
_HOLE_SIGMA_PX = 2.0


class DepthNoiseBanks(NamedTuple):
    fixed: Image  # Standard normal, spatially correlated.
    temporal: Image  # Likewise, and independent of `fixed`.
    holes: Image  # Uniform on (0, 1), spatially correlated.
    white: Image  # Uniform on [0, 1).


def crop_randomly(bank: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a view of `bank` with the image size that it was created for."""
    row, column = rng.integers(1, _MARGIN_PX, 2)
    return bank[row : row - _MARGIN_PX, column : column - _MARGIN_PX]


@lru_cache(maxsize=4)
def create_color_noise_bank(height: int, width: int) -> UInt8[np.ndarray, "height width 3"]:
    """Return uniform integers from 0 to 5."""
    return np.random.default_rng(0).integers(0, 6, (height + _MARGIN_PX, width + _MARGIN_PX, 3), np.uint8)


@lru_cache(maxsize=4)
def create_depth_noise_banks(height: int, width: int, focal_px: float) -> DepthNoiseBanks:
    """All cameras share the banks. Each camera's own generator selects its crops."""
    rng, shape = np.random.default_rng(1), (height + _MARGIN_PX, width + _MARGIN_PX)
    fixed, temporal = np.zeros((2, *shape), np.float32)
    for bank in (fixed, temporal):
        for sigma_x_rad, sigma_y_rad, variance in _NOISE_COMPONENTS:
            bank += variance**0.5 * _sample_field(shape, sigma_x_rad * focal_px, sigma_y_rad * focal_px, rng)
    holes = ndtr(_sample_field(shape, _HOLE_SIGMA_PX, _HOLE_SIGMA_PX, rng))
    return DepthNoiseBanks(fixed, temporal, holes.clip(1e-6, 1 - 1e-6), rng.random(shape, np.float32))


@lru_cache(maxsize=4)
def create_hole_bank(height: int, width: int, hole_share: float) -> Bool[np.ndarray, "height width"]:
    """Return a mask of small blobs that cover `hole_share` of it."""
    shape = height + _MARGIN_PX, width + _MARGIN_PX
    return _sample_field(shape, _HOLE_SIGMA_PX, _HOLE_SIGMA_PX, np.random.default_rng(2)) < ndtri(hole_share)


def _sample_field(
    shape: tuple[int, int], sigma_x_px: float, sigma_y_px: float, rng: np.random.Generator
) -> Image:
    """Return Gaussian-filtered white noise of unit variance. Smooth fields are sampled on a coarser grid."""
    stride = max(1, int(min(sigma_x_px, sigma_y_px) / 1.5))
    white = rng.standard_normal((shape[0] // stride, shape[1] // stride), np.float32)
    coarse = cv2.GaussianBlur(white, (0, 0), sigma_x_px / stride, sigmaY=sigma_y_px / stride)
    field = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return ((field - field.mean()) / field.std()).astype(np.float32)
