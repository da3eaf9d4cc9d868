"""Fits a tube that lies on the table to a scan of a rope, which may be one-sided, noisy and have ramps."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from dyg2t_robot.geometry.height_noise import MAX_NOISE_M, estimate_deviation
from dyg2t_robot.geometry.polylines import smooth_polyline
from dyg2t_robot.geometry.ramps import find_ramps
from dyg2t_robot.perception.centre_line import CentreLine, trace
from dyg2t_robot.perception.clouds import clusters, without_haze
from dyg2t_robot.tracking.pulls import Pull, runs, stepped
from dyg2t_robot.tracking.registration import match, robust_weights
from hardware.settings import Points
from hardware.transforms import unit
from hardware.triangles import Sites
from hardware.tube import resample

MIN_LENGTH_M, MIN_RADIUS_M, HAZE_RADIUS_M = 0.1, 0.002, 0.008
_CREST_RATIO = 0.7  # Above this fraction of a rope's height, a ramp is about as wide as the rope's flank.
_MIN_DENSITY_RATIO = 0.25  # In one view, the far end of a rope is sampled much less densely than the near.
_SPACING_M = 0.01
_SMOOTHING_RATIO = 0.6
_STEP_COUNT, _MIN_SEGMENT_POINTS = 6, 10
_MAX_WIDTH_RATIO = 1.15
_MAX_UPPER_LENGTH_CHANGE, _PATCH_GAP_M = 0.1, 0.01
_MIN_RESOLVED_RADIUS_M = 0.004  # Depth hardly shows the height of a thinner rope.
_MIN_SCALE_M = 0.002
# The priors' weights, relative to the points of one segment, grow with the noise variance.
_MIN_PRIOR_WEIGHT, _HEIGHT_WEIGHT, _SLIDING_WEIGHT = 0.02, 0.05, 1.0
_CURVATURE_CHANGE_M, _TRACE_ERROR_RATIO = 0.002, 0.3
_MAX_TURN_RAD, _MIN_BEND_RADIUS_RATIO = np.radians(100), 0.75
_MAX_LENGTH_CHANGE = 0.05
_MAX_RAMP_M, _MAX_RAMP_RATIO, _MAX_DISTANT_FRACTION = 0.02, 5.0, 0.1


@dataclass(frozen=True)
class TubeFit:
    """`axis_m` follows the measured heights. `points_m` is the cloud without its ramps and outliers."""

    axis_m: Points
    radius_m: float
    points_m: Points

    @property
    def line(self) -> CentreLine:
        """Seen from above, from tip to tip."""
        flat_m = self.axis_m[:, :2]
        tips_m = resample(flat_m, 2, trim_m=-self.radius_m)
        return CentreLine(np.vstack([tips_m[0], flat_m, tips_m[1]]), self.radius_m)


def fit_tube(cloud_m: Points) -> TubeFit | None:
    """None unless the cloud is one open strand, and the tube has its length and no kink."""
    points_m = remove_rope_ramps(without_haze(cloud_m, HAZE_RADIUS_M, _MIN_DENSITY_RATIO))
    line = trace(points_m)
    if line is None or line.length_m <= MIN_LENGTH_M or not _is_clear_of_noise(points_m, line):
        return None
    # The trace of a sparse cloud zigzags across the rope's width.
    line = replace(line, line_m=smooth_polyline(line.line_m, _SMOOTHING_RATIO * line.half_width_m))
    fit = _refine_tube(points_m, line)
    has_traced_length = abs(fit.line.length_m / line.length_m - 1) < _MAX_LENGTH_CHANGE
    # A ridge on a wide object, such as a fold in a cloth, has a crest like a rope's.
    is_distant = match(cloud_m, fit.axis_m).distance_m > _MAX_RAMP_M + _MAX_RAMP_RATIO * fit.radius_m
    is_narrow = is_distant.mean() < _MAX_DISTANT_FRACTION
    return fit if has_traced_length and is_narrow and not has_kink(fit.axis_m, fit.radius_m) else None


def remove_rope_ramps(cloud_m: Points) -> Points:
    return cloud_m[~find_ramps(cloud_m, _CREST_RATIO)]


def has_kink(axis_m: Points, radius_m: float) -> bool:
    """Whether the axis, seen from above, turns more sharply than a rope of `radius_m` can."""
    steps_m = np.diff(axis_m[:, :2], axis=0) @ [1, 1j]
    limit_rad = min(np.abs(steps_m).mean() / (_MIN_BEND_RADIUS_RATIO * radius_m), _MAX_TURN_RAD)
    return bool(np.abs(np.angle(steps_m[1:] * steps_m[:-1].conj())).max() > limit_rad)


def _is_clear_of_noise(points_m: Points, line: CentreLine) -> bool:
    """Where the noise is nearly as high as the rope, patches of table remain in the cloud and extend it.

    So a strand that is wide for its height must be connected, and its upper half must be about as long.
    """
    radius_m = max(_measure_crest_height(points_m, line) / 2, _MIN_RESOLVED_RADIUS_M)
    if line.half_width_m < _MAX_WIDTH_RATIO * radius_m + _MIN_SCALE_M:
        return True
    upper = trace(points_m[points_m[:, 2] >= np.median(points_m[:, 2])])
    is_stable = upper is not None and abs(upper.length_m / line.length_m - 1) < _MAX_UPPER_LENGTH_CHANGE
    return is_stable and len(clusters(points_m, _PATCH_GAP_M)) == 1


def _refine_tube(points_m: Points, line: CentreLine) -> TubeFit:
    """Gauss-Newton steps across the traced line. No node slides along it, so no ramp can extend the tube."""
    node_count = round(line.length_m / _SPACING_M)
    radius_m = max_radius_m = _measure_crest_height(points_m, line) / 2
    axis_m = line.axis(node_count, radius_m)
    nodes, curvature_changes = runs(axis_m, 1.0), runs(axis_m, -1.0, 3.0, -3.0, 1.0)
    for _ in range(_STEP_COUNT):
        traced_m = line.axis(node_count, radius_m)
        level_m = np.column_stack([axis_m[:, :2], traced_m[:, 2]])
        noise_m = min(estimate_deviation(match(points_m, level_m).distance_m), MAX_NOISE_M)
        matches = match(points_m, axis_m)
        outward = matches.offset_m / matches.distance_m[:, None]
        weights = robust_weights(matches.distance_m - radius_m, _MIN_SCALE_M + 2 * noise_m)
        weights /= np.bincount(matches.segment)[matches.segment].clip(min=_MIN_SEGMENT_POINTS)
        sites = Sites(matches.segment[:, None] + [0, 1], np.column_stack([1 - matches.along, matches.along]))
        tangents = unit(np.gradient(traced_m, axis=0))
        # The cross-section locates the axis only where the noise is small compared with the radius.
        lateral_weight = _MIN_PRIOR_WEIGHT + (noise_m / (_TRACE_ERROR_RATIO * radius_m)) ** 2
        smoothing_weight = _MIN_PRIOR_WEIGHT + (noise_m / _CURVATURE_CHANGE_M) ** 2
        residuals = [
            Pull.on(sites, points_m - radius_m * outward, 0, weights, outward),
            Pull.on(nodes, traced_m, lateral_weight, _HEIGHT_WEIGHT),
            Pull.on(nodes, traced_m, 0, _SLIDING_WEIGHT, tangents),
            Pull.on(curvature_changes, np.zeros((node_count - 3, 3)), smoothing_weight),
        ]
        axis_m = stepped(axis_m, residuals, np.arange(node_count), 3)
        # A thicker tube also lifts its axis off the table, so the crest counts twice and the flanks once.
        slopes = (1 + outward[:, 2]).clip(min=0)
        lift_m = np.median(sites.at(axis_m)[:, 2]) - radius_m
        errors_m = np.linalg.norm(points_m - sites.at(axis_m), axis=1) - radius_m + outward[:, 2] * lift_m
        step_m = (weights * slopes) @ errors_m / (weights @ slopes**2)
        fitted_radius_m = float(np.clip(radius_m + step_m, MIN_RADIUS_M, max_radius_m))
        axis_m[:, 2] += radius_m - fitted_radius_m
        radius_m = fitted_radius_m
    # Stereo flattens the crest, so the fitted radius is too small, and noise makes its maxima too high.
    return TubeFit(axis_m, (radius_m + max_radius_m) / 2, points_m)


def _measure_crest_height(points_m: Points, line: CentreLine) -> float:
    """The median along `line` of the greatest height, which noise can only overestimate."""
    stations_m = resample(line.line_m, round(line.length_m / _SPACING_M))
    heights_m = np.full(len(stations_m), -np.inf)
    np.maximum.at(heights_m, KDTree(stations_m).query(points_m[:, :2])[1], points_m[:, 2])
    return float(np.clip(np.median(heights_m[np.isfinite(heights_m)]), 2 * MIN_RADIUS_M, line.length_m / 2))
