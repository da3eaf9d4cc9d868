"""Statistics of depth images of a table, computed identically for real and simulated cameras."""

import cv2
import numpy as np
from jaxtyping import Bool, Float
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import fftconvolve

from hardware.pinhole import Pinhole

Image = Float[np.ndarray, "height width"]
Mask = Bool[np.ndarray, "height width"]

_BLUR_SIGMA_M = 0.015
_EDGE_RADIUS_PX = 10
_TABLE_TOLERANCE_M = 0.004


def compute_points(camera: Pinhole, depth_m: Image) -> Float[np.ndarray, "height width 3"]:
    """Return each pixel's world point, NaN where it has no depth."""
    return camera.pose[:3, 3] + np.where(depth_m > 0, depth_m, np.nan)[..., None] * camera.rays()


def compute_plane_residual(camera: Pinhole, depth_m: Image, bare: Mask) -> Image:
    """Return heights in meters above the plane fitted to the `bare` pixels, NaN outside them."""
    valid = bare & (depth_m > 0)
    x_m, y_m, z_m = compute_points(camera, depth_m)[valid].T
    basis = np.column_stack([x_m, y_m, np.ones_like(x_m)])
    residual_m = np.full(depth_m.shape, np.nan)
    residual_m[valid] = z_m - basis @ np.linalg.lstsq(basis, z_m)[0]
    return residual_m


def measure_table_noise(camera: Pinhole, depth_m: Image, bare: Mask) -> dict[str, float]:
    residual_m = compute_plane_residual(camera, depth_m, bare)
    valid, filled_m = np.isfinite(residual_m), np.nan_to_num(residual_m)
    pixel_m = float(np.median(depth_m[valid])) / camera.fx
    blurred_m, weight = (
        cv2.GaussianBlur(image, (0, 0), _BLUR_SIGMA_M / pixel_m)[valid] for image in (filled_m, 1.0 * valid)
    )
    # The band at the image border where the imagers do not overlap is not a hole.
    covered = (
        bare & (depth_m > 0).cumsum(1).astype(bool) & (depth_m > 0)[:, ::-1].cumsum(1)[:, ::-1].astype(bool)
    )
    return {
        "rms_mm": 1000 * float(np.nanstd(residual_m)),
        "p99_mm": 1000 * float(np.nanpercentile(np.abs(residual_m), 99)),
        "row_correlation_mm": 1000 * pixel_m * _measure_correlation_length(filled_m, valid),
        "column_correlation_mm": 1000 * pixel_m * _measure_correlation_length(filled_m.T, valid.T),
        "blurred_rms_mm": 1000 * float(np.std(blurred_m / weight)),
        "hole_percent": 100 * float(np.mean(depth_m[covered] == 0)),
    }


def _measure_correlation_length(residual: Image, valid: Mask) -> float:
    """Return the lag in pixels at which the autocorrelation along rows falls to 1/e."""
    products, counts = (
        fftconvolve(image, image[:, ::-1], axes=1).sum(0)[image.shape[1] - 1 :]
        for image in (residual, 1.0 * valid)
    )
    covariance = products / np.maximum(counts, 1)
    threshold = covariance[0] / np.e
    lag = int(np.argmax(covariance < threshold))
    return float(lag - (threshold - covariance[lag]) / (covariance[lag - 1] - covariance[lag]))


def find_far_edges(camera: Pinhole, depth_m: Image) -> Float[np.ndarray, "edges 2"]:
    """Return the depth step and the ramp length, in meters, where an object's top meets the table behind it.

    The ramp length is the step over its steepest slope along the image column: one pixel for a sharp edge.
    """
    table_depth_m = camera.pose[2, 3] / -camera.rays()[..., 2]
    offset_m = np.where(depth_m > 0, table_depth_m - depth_m, np.nan)
    windows_m = sliding_window_view(offset_m, 2 * _EDGE_RADIUS_PX + 2, axis=0)
    slopes_m = np.diff(windows_m)
    steepest_m, step_m = slopes_m[..., _EDGE_RADIUS_PX], windows_m.max(-1) - windows_m[..., 0]
    # At an object's near side the offset also changes, but falls toward the bottom of the image.
    is_edge = (
        (slopes_m.argmax(-1) == _EDGE_RADIUS_PX)
        & (np.abs(windows_m[..., 0]) < _TABLE_TOLERANCE_M)
        & (steepest_m > 0)
        & np.isfinite(step_m)
    )
    pixel_m = table_depth_m[_EDGE_RADIUS_PX : -_EDGE_RADIUS_PX - 1][is_edge] / camera.fy
    return np.column_stack([step_m[is_edge], pixel_m * step_m[is_edge] / steepest_m[is_edge]])
