"""Estimates a depth camera's noise, and its table plane's residual, from the table that it sees."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, UInt16
from scipy.spatial.transform import Rotation

from dyg2t_robot.errors import BadInput
from hardware.pinhole import Pinhole
from hardware.settings import Box
from hardware.transforms import rigid

DepthImage = UInt16[np.ndarray, "height width"]

MAX_TABLE_RESIDUAL_M = 0.025
_SAMPLES_PER_ROW = 128
_MIN_SAMPLE_COUNT = 100
_MIN_RANGE_M = 0.2
_MEDIAN_TO_SIGMA = 1.4826
_INLIER_SIGMAS, _TAIL_SIGMAS = 2.5, 3.5
_FIT_ITERATION_COUNT = 8
_MIN_NOISE_M = 0.0003
_MAX_CORRELATION_LAG = 0.05  # of the image's width


@dataclass(frozen=True)
class DepthNoise:
    """A stereo camera's error: the depth's standard deviation is `sigma_at_1m_m` times the range squared."""

    sigma_at_1m_m: float
    # The standard deviation of height at the table's median range.
    height_sigma_m: float
    # The table's RMS distance from z = 0, after noise is averaged out.
    table_residual_m: float


@dataclass(frozen=True)
class TableFit:
    """`camera` is the calibrated camera, moved so that the table it measures lies at z = 0."""

    camera: Pinhole
    noise: DepthNoise
    # The lag at which the noise's autocorrelation is 1/e. Block matching blurs depth edges as far.
    correlation_px: int


@dataclass(frozen=True)
class _Plane:
    coefficients: Float[np.ndarray, "3"]  # z = a x + b y + c
    center_xy_m: Float[np.ndarray, "2"]
    noise: DepthNoise


def fit_table(name: str, camera: Pinhole, depth: DepthImage, region: Box) -> TableFit | None:
    """Fit the table inside `region`. Return None if the camera is covered or gives too little depth."""
    if (plane := _fit_plane(camera, depth, region, _SAMPLES_PER_ROW, _FIT_ITERATION_COUNT)) is None:
        if np.mean(depth[::9, ::9] * camera.depth_unit_m > _MIN_RANGE_M) < 0.5:
            return None
        raise BadInput(
            f"{name} sees no table within {1000 * MAX_TABLE_RESIDUAL_M:.0f} mm of where its calibration "
            "puts one; is its pose inverted, or its depth_unit_m wrong?"
        )
    pivot_m = np.append(plane.center_xy_m, plane.coefficients @ [*plane.center_xy_m, 1])
    rotation, _ = Rotation.align_vectors([0, 0, 1], [*-plane.coefficients[:2], 1])
    correction = rigid(rotation.as_rotvec(), pivot_m * [1, 1, 0] - rotation.apply(pivot_m))
    leveled = camera.at(correction @ camera.pose)
    return TableFit(leveled, plane.noise, _measure_correlation_px(leveled, depth, plane.noise))


def measure_noise(camera: Pinhole, depth: DepthImage, region: Box) -> DepthNoise | None:
    """Measure one frame's noise. Return None if it shows no table near z = 0."""
    plane = _fit_plane(camera, depth, region, _SAMPLES_PER_ROW // 2, _FIT_ITERATION_COUNT // 2)
    return None if plane is None else plane.noise


def _fit_plane(
    camera: Pinhole, depth: DepthImage, region: Box, samples_per_row: int, iteration_count: int
) -> _Plane | None:
    stride = max(camera.width // samples_per_row, 1)
    ranges_m = depth[::stride, ::stride] * camera.depth_unit_m
    rows, columns = np.nonzero(ranges_m > _MIN_RANGE_M / 2)
    ranges_m = ranges_m[rows, columns]
    rays = camera.rays_through(stride * np.column_stack([columns, rows]))
    points_m = camera.pose[:3, 3] + ranges_m[:, None] * rays
    is_low = np.abs(points_m[:, 2]) < 2 * MAX_TABLE_RESIDUAL_M
    is_candidate = is_low & region.contains(points_m * [1, 1, 0], 1e-6)
    if is_candidate.sum() < _MIN_SAMPLE_COUNT:
        return None
    points_m = points_m[is_candidate]
    gains = np.abs(ranges_m**2 * rays[:, 2])[is_candidate].clip(min=0.01)
    basis = np.column_stack([points_m[:, :2], np.ones(len(points_m))])
    coefficients = np.array([0.0, 0.0, np.median(points_m[:, 2])])
    min_sigma_m = _MIN_NOISE_M / np.median(gains)
    is_inlier = np.ones(len(points_m), bool)
    for _ in range(iteration_count):
        errors_m = (points_m[:, 2] - basis @ coefficients) / gains
        sigma_m = max(_MEDIAN_TO_SIGMA * float(np.median(np.abs(errors_m[is_inlier]))), min_sigma_m)
        is_inlier = np.abs(errors_m) < _INLIER_SIGMAS * sigma_m
        weighted = basis.T * (is_inlier / gains**2)
        coefficients = np.linalg.lstsq(weighted @ basis, weighted @ points_m[:, 2])[0]
    # Objects only raise the surface, so the errors below the plane are noise alone.
    below_m = errors_m[(errors_m <= 0) & (errors_m > -_TAIL_SIGMAS * sigma_m)]
    sigma_m = max(float(np.sqrt(np.sum(below_m**2) / max(len(below_m), 1))), min_sigma_m)
    residual_m = float(np.sqrt(np.mean((basis[is_inlier] @ coefficients) ** 2)))
    if not residual_m < MAX_TABLE_RESIDUAL_M:
        return None
    noise = DepthNoise(sigma_m, sigma_m * float(np.median(gains)), residual_m)
    return _Plane(coefficients, points_m[is_inlier, :2].mean(0), noise)


def _measure_correlation_px(camera: Pinhole, depth: DepthImage, noise: DepthNoise) -> int:
    rows = slice(None, None, max(camera.height // 60, 1))
    ranges_m, slopes = depth[rows] * camera.depth_unit_m, camera.rays()[rows, :, 2]
    errors_m = (camera.pose[2, 3] + ranges_m * slopes) / np.abs(ranges_m**2 * slopes).clip(min=0.01)
    is_table = (ranges_m > 0) & (np.abs(errors_m) < 3 * noise.sigma_at_1m_m)
    errors_m = errors_m * is_table
    variance_m2 = np.sum(errors_m**2) / max(is_table.sum(), 1)
    max_lag_px = max(round(_MAX_CORRELATION_LAG * camera.width), 2)
    # What hardly exceeds the depth's quantization is no matching noise.
    if noise.height_sigma_m < 1.3 * _MIN_NOISE_M:
        return 1
    for lag_px in range(1, max_lag_px):
        pair_count = max(np.sum(is_table[:, lag_px:] & is_table[:, :-lag_px]), 1)
        if np.sum(errors_m[:, lag_px:] * errors_m[:, :-lag_px]) / pair_count < variance_m2 / np.e:
            return lag_px
    return max_lag_px
