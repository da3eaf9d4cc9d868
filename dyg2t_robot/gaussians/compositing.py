"""Blends sorted splats front to back on the CPU, and carries gradients back, by gsplat's conventions."""

import math
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from numba import njit

from dyg2t_robot.gaussians.projection import Splats
from hardware.jit import compile_kernel

# Red, green, blue, depth divided by alpha, and alpha.
Image = Float[np.ndarray, "height width 5"]

MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE = 0.999, 1 / 255, 1e-4

_inline: Any = njit(forceinline=True, fastmath=True, error_model="numpy")
_kernel: Any = compile_kernel(nogil=True, fastmath=True, error_model="numpy")
# The centre, in the image's own pixels; the inverse covariance; and the largest exponent that still counts.
_Splat = tuple[float, float, float, float, float, float]


@_inline
def _splat(splats: Splats, g: int, opacity: float, left: int, top: int) -> _Splat:
    x, y = splats[g, 0] - 0.5 - left, splats[g, 1] - 0.5 - top
    return x, y, splats[g, 2], splats[g, 3], splats[g, 4], math.log(opacity / MIN_ALPHA)


@_inline
def _within(centre: float, reach: float, size: int) -> tuple[Any, Any]:
    """Unsigned indices spare each access the test for a negative one."""
    first, end = math.ceil(min(max(centre - reach, 0), size)), max(min(centre + reach + 1, size), 0)
    return np.uint64(first), np.uint64(end)


@_inline
def _rows(splat: _Splat, height: int) -> range:
    _, y, a, b, c, limit = splat
    first, end = _within(y, math.sqrt(2 * limit * a / (a * c - b * b)), height)
    return range(first, end)


@_inline
def _columns(splat: _Splat, dy: float, width: int) -> tuple[range, float, float]:
    """Those of one row in which alpha is at least `MIN_ALPHA`, and the falloff in the first.

    Also the second's falloff over the first's. Each next ratio is exp(-a) of the last: no pixel needs exp.
    """
    x, _, a, b, c, limit = splat
    reach = math.sqrt(max(b * b * dy * dy - a * (c * dy * dy - 2 * limit), 0.0)) / a
    first, end = _within(x + b * dy / a, reach, width)
    dx = x - first
    falloff = math.exp(-0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy)
    return range(first, end), falloff, math.exp(a * (dx - 0.5) + b * dy)


@_kernel
def composite(
    splats: Splats,
    order: np.ndarray,
    opacities: np.ndarray,
    colours: np.ndarray,
    left: int,
    top: int,
    image: Image,
) -> Int[np.ndarray, "height width"]:
    """Fill the zeroed `image`. Returns the rank in `order` before which each pixel stopped."""
    height, width, _ = image.shape
    clear, stopped = np.ones((height, width)), np.full((height, width), len(order), np.int32)
    for rank, g in enumerate(order):
        opacity, depth_m = opacities[g], splats[g, 5]
        if depth_m == 0 or opacity < MIN_ALPHA:
            continue
        splat, red, green, blue = (
            _splat(splats, g, opacity, left, top),
            colours[g, 0],
            colours[g, 1],
            colours[g, 2],
        )
        shrink = math.exp(-splat[2])
        for row in _rows(splat, height):
            columns, falloff, ratio = _columns(splat, splat[1] - row, width)
            for column in columns:
                weight = min(opacity * falloff, MAX_ALPHA) * clear[row, column]
                falloff, ratio = falloff * ratio, ratio * shrink
                if stopped[row, column] < rank:
                    continue
                if clear[row, column] - weight <= MIN_TRANSMITTANCE:
                    stopped[row, column] = rank
                    continue
                clear[row, column] -= weight
                image[row, column, 0] += weight * red
                image[row, column, 1] += weight * green
                image[row, column, 2] += weight * blue
                image[row, column, 3] += weight * depth_m
    for y in range(height):
        for x in range(width):
            if clear[y, x] < 1:
                image[y, x, 4] = 1 - clear[y, x]
                image[y, x, 3] /= image[y, x, 4]
    return stopped


@_kernel
def composite_backward(
    splats: Splats,
    order: np.ndarray,
    opacities: np.ndarray,
    colours: np.ndarray,
    left: int,
    top: int,
    image: Image,
    stopped: Int[np.ndarray, "height width"],
    d_image: Image,
) -> tuple[Splats, np.ndarray, np.ndarray]:
    """Goes front to back again: what lies behind a splat is the whole pixel less what came before."""
    height, width, _ = image.shape
    d_splats, d_opacities, d_colours = np.zeros_like(splats), np.zeros_like(opacities), np.zeros_like(colours)
    clear, (behind, d_sums) = np.ones((height, width)), _by_sums(image, d_image)
    for rank, g in enumerate(order):
        opacity, depth_m = opacities[g], splats[g, 5]
        if depth_m == 0 or opacity < MIN_ALPHA:
            continue
        splat, red, green, blue = (
            _splat(splats, g, opacity, left, top),
            colours[g, 0],
            colours[g, 1],
            colours[g, 2],
        )
        x, y, a, b, c, _ = splat
        shrink, d_red, d_green, d_blue, d_depth = math.exp(-a), 0.0, 0.0, 0.0, 0.0
        # The gradient by the falloff's logarithm, and its moments about the centre.
        total = by_x = by_y = by_xx = by_xy = by_yy = 0.0
        for row in _rows(splat, height):
            dy = y - row
            columns, falloff, ratio = _columns(splat, dy, width)
            for column in columns:
                alpha = min(opacity * falloff, MAX_ALPHA)
                falloff, ratio = falloff * ratio, ratio * shrink
                if stopped[row, column] <= rank:
                    continue
                weight, d = alpha * clear[row, column], _five(d_sums, row, column)
                d_weight = d[0] * red + d[1] * green + d[2] * blue + d[3] * depth_m + d[4]
                d_red, d_green = d_red + weight * d[0], d_green + weight * d[1]
                d_blue, d_depth = d_blue + weight * d[2], d_depth + weight * d[3]
                behind[row, column] -= weight * d_weight
                clear[row, column] -= weight
                if alpha < MAX_ALPHA:
                    d_log, dx = weight * d_weight - behind[row, column] * alpha / (1 - alpha), x - column
                    total, by_x, by_y = total + d_log, by_x + d_log * dx, by_y + d_log * dy
                    by_xx, by_xy = by_xx + d_log * dx * dx, by_xy + d_log * dx * dy
                    by_yy += d_log * dy * dy
        d_colours[g, 0], d_colours[g, 1], d_colours[g, 2], d_opacities[g] = (
            d_red,
            d_green,
            d_blue,
            total / opacity,
        )
        d_splats[g, 0], d_splats[g, 1], d_splats[g, 5] = -a * by_x - b * by_y, -b * by_x - c * by_y, d_depth
        d_splats[g, 2], d_splats[g, 3], d_splats[g, 4] = -by_xx / 2, -by_xy, -by_yy / 2
    return d_splats, d_opacities, d_colours


@_inline
def _five(image: Image, row: int, column: int) -> tuple[float, ...]:
    y, x = row, column
    return image[y, x, 0], image[y, x, 1], image[y, x, 2], image[y, x, 3], image[y, x, 4]


@_inline
def _by_sums(image: Image, d_image: Image) -> tuple[Float[np.ndarray, "height width"], Image]:
    """Each pixel's dot product with its gradient; and the gradient by its sums, before depth is divided."""
    whole, d_sums = np.empty(image.shape[:2]), np.empty(image.shape)
    for row, column in np.ndindex(image.shape[:2]):
        red, green, blue, depth_m, alpha = _five(image, row, column)
        if alpha:
            d = _five(d_image, row, column)
            # Depth is a weighted mean, so its terms sum to zero over a pixel.
            whole[row, column] = d[0] * red + d[1] * green + d[2] * blue + d[4] * alpha
            d_depth = d[3] / np.float64(alpha)
            for k in range(3):
                d_sums[row, column, k] = d[k]
            d_sums[row, column, 3], d_sums[row, column, 4] = d_depth, d[4] - d_depth * depth_m
    return whole, d_sums
