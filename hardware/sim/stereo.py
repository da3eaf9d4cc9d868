"""Kernels that give a disparity image the artifacts of stereo matching. Disparities are in pixels."""

import numpy as np
from jaxtyping import Int, UInt16

from hardware.jit import compile_kernel
from hardware.sim.noise import Image

# For each row, the start and stop column of the pixels that the mesh can affect.
Spans = Int[np.ndarray, "height 2"]

INVALID = np.float32(-1e4)
_ZERO = np.float32(0)
# The window's size and range are fitted to real edges, a rope and a cable: see benchmarks/sensor_noise.py.
WINDOW_RADIUS_PX = 8
_WINDOW_WEIGHTS = np.exp(-0.5 * np.linspace(-2, 2, 2 * WINDOW_RADIUS_PX + 1, dtype=np.float32) ** 2)
_MAX_RAMP_STEP_PX = np.float32(5)
_EDGE_STEP_PX = 1.0
_LEFT_RIGHT_TOLERANCE_PX = 1.0
_MAX_DISPARITY_PX = 126.0  # The search range of the D400 series, which sets its minimum depth.


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def find_spans(residual: Image) -> Spans:
    """Return the extent of the nonzero pixels, dilated by the window and inset by it from the border."""
    (height, width), radius_px = residual.shape, WINDOW_RADIUS_PX
    spans = np.zeros((height, 2), np.int64)
    spans[:, 0] = width
    for row in range(height):
        line, start, stop = residual[row], width, 0
        for column in range(width):
            start = min(start, column if line[column] != 0 else width)
            stop = max(stop, column + 1 if line[column] != 0 else 0)
        if start < stop:
            for other in range(max(row - radius_px, radius_px), min(row + radius_px + 1, height - radius_px)):
                spans[other, 0] = min(spans[other, 0], max(start - radius_px, radius_px))
                spans[other, 1] = max(spans[other, 1], min(stop + radius_px, width - radius_px))
    return spans


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def aggregate_window(residual: Image, spans: Spans) -> None:
    """Apply a separable bilateral filter in place, as the matching window does.

    A step below `_MAX_RAMP_STEP_PX` becomes a ramp, and a thin object loses height. A larger step is kept.
    """
    intermediate = residual.copy()
    _filter_along_axis(residual, spans, 1, intermediate)
    _filter_along_axis(intermediate, spans, residual.shape[1], residual)


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def _filter_along_axis(source: Image, spans: Spans, stride: int, output: Image) -> None:
    """`stride` is the distance between taps in the flattened image."""
    values, width = source.ravel(), source.shape[1]
    # A local buffer cannot alias `values`, and unsigned indices need no wraparound: both allow vectorization.
    filtered = np.empty(width, np.float32)
    for row in range(len(spans)):
        start, stop = spans[row]
        first_tap = row * width + start - WINDOW_RADIUS_PX * stride
        for index in range(stop - start):
            center, total, weight_sum = values[np.uint64(row * width + start + index)], _ZERO, _ZERO
            for tap in range(2 * WINDOW_RADIUS_PX + 1):
                step = values[np.uint64(first_tap + index + tap * stride)] - center
                weight = _WINDOW_WEIGHTS[tap] * max(
                    _MAX_RAMP_STEP_PX * _MAX_RAMP_STEP_PX - step * step, _ZERO
                )
                total += weight * step
                weight_sum += weight
            filtered[index] = center + total / weight_sum
        for index in range(stop - start):
            output[row, np.uint64(start + index)] = filtered[index]


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def add_flying_pixels(residual: Image, spans: Spans, uniform: Image, flying_share: float) -> None:
    """Move `flying_share` of the pixels on a discontinuity to a random disparity between its two sides."""
    source = residual.copy()
    for row in range(len(spans)):
        for column in range(spans[row, 0], spans[row, 1]):
            if uniform[row, column] < flying_share and source[row, column] > INVALID / 2:
                largest_step = 0.0
                for row_shift, column_shift in ((0, -1), (0, 1), (-1, 0), (1, 0)):
                    step = source[row + row_shift, column + column_shift] - source[row, column]
                    if abs(largest_step) < abs(step) < -INVALID / 2:
                        largest_step = step
                if abs(largest_step) > _EDGE_STEP_PX:
                    residual[row, column] += largest_step * uniform[row, column] / flying_share


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def invalidate_occluded(disparity: Image, true_disparity: Image, spans: Spans) -> None:
    """Invalidate the pixels that a nearer surface hides from the right imager."""
    for row in range(len(spans)):
        line, (start, stop) = disparity[row], spans[row]
        min_right_column = float(len(line))
        for column in range(stop - 1, -1, -1):
            # A surface with no depth still occludes.
            right_column = column - (line[column] if line[column] > 0 else true_disparity[row, column])
            if right_column > min_right_column + _LEFT_RIGHT_TOLERANCE_PX:
                line[column] = INVALID
            elif column < start:
                break
            min_right_column = min(min_right_column, right_column)


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def align_to_color(
    disparity: Image,
    color_rows: Int[np.ndarray, " boundaries"],
    scale: float,
    shift_px: float,
    parallax: float,
    aligned: Image,
) -> None:
    """Splat each pixel's footprint into `aligned`, keeping the nearest, as librealsense's `align` does.

    A depth column maps to `scale * column + shift_px - parallax * disparity`. `color_rows` holds the color
    row of each boundary between depth rows.
    """
    height, width = aligned.shape
    splatted = np.empty(width, np.float32)
    for row in range(len(disparity)):
        line = disparity[row]
        splatted[:] = 0
        for column in range(len(line)):
            value = line[column]
            # The match must lie within the right image and within the search range.
            if 0 < value <= min(column, _MAX_DISPARITY_PX):
                left = scale * (column - 0.5) + shift_px - parallax * value + 0.5
                if left >= 0:
                    for target in range(int(left), min(int(left + scale) + 1, width)):
                        splatted[np.uint64(target)] = max(splatted[np.uint64(target)], value)
        for color_row in range(max(color_rows[row], 0), min(color_rows[row + 1] + 1, height)):
            output = aligned[color_row]
            for column in range(width):
                output[column] = max(output[column], splatted[column])


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def convert_to_depth(
    disparity: Image, disparity_at_1m_px: float, max_depth_m: float
) -> UInt16[np.ndarray, "height width"]:
    """Return depth in millimeters, 0 where `disparity` is invalid or beyond `max_depth_m`."""
    depth_mm, values = np.empty(disparity.size, np.uint16), disparity.ravel()
    minimum, numerator = np.float32(disparity_at_1m_px / max_depth_m), np.float32(1000 * disparity_at_1m_px)
    for index in range(len(values)):
        rounded = np.int32(numerator / max(values[index], minimum) + np.float32(0.5))
        depth_mm[index] = rounded if values[index] > minimum else 0
    return depth_mm.reshape(disparity.shape)
