"""Measures a rope's radius, its ends and each camera's offset from the rays of its silhouettes."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.registration import match
from dyg2t_robot.tracking.rope.silhouettes import Silhouette
from hardware.arrays import dots, lengths
from hardware.settings import Points
from hardware.transforms import unit
from hardware.tube import arc_lengths, interpolate

_MIN_VISIBLE_FRACTION = 0.4
_SEARCH_RADIUS_M, _END_SEARCH_M = 0.012, 0.04
_MAX_END_LIFT_M = 0.008
_END_NODE_COUNT = 3
_OFFSET_DAMPING = 0.02
_EDGE_QUANTILE = 0.8


@dataclass(frozen=True)
class ViewMeasurement:
    radius_m: float
    # The horizontal shift from the chain to this camera's silhouette.
    offset_xy_m: Float[np.ndarray, "2"]
    # How far the silhouette continues beyond each end of the chain. NaN where the end is not visible.
    overhangs_m: Float[np.ndarray, "2"]


def measure_views(silhouettes: list[Silhouette], chain: Chain) -> list[ViewMeasurement]:
    """Compare the chain with each silhouette that shows it."""
    measurements = (_measure_view(silhouette, chain) for silhouette in silhouettes)
    return [measurement for measurement in measurements if measurement]


def combine_overhangs(measurements: list[ViewMeasurement]) -> Float[np.ndarray, "2"]:
    """Return each end's median overhang in metres over the cameras that see it, or NaN if none does."""
    overhangs_m = np.reshape([measurement.overhangs_m for measurement in measurements], (-1, 2)).T
    return np.array(
        [np.median(row[~np.isnan(row)]) if np.isfinite(row).any() else np.nan for row in overhangs_m]
    )


def move_ends(nodes_m: Points, overhangs_m: np.ndarray) -> Points:
    """Extend or trim each end along the line, and space the nodes evenly."""
    extensions_m = _END_SEARCH_M * unit(nodes_m[[0, -1]] - nodes_m[[2, -3]])
    line_m = np.vstack([nodes_m[0] + extensions_m[0], nodes_m, nodes_m[-1] + extensions_m[1]])
    arc_m = arc_lengths(line_m)
    positions_m = np.linspace(arc_m[1] - overhangs_m[0], arc_m[-2] + overhangs_m[1], len(nodes_m))
    return interpolate(positions_m, arc_m, line_m)


def _measure_view(silhouette: Silhouette, chain: Chain) -> ViewMeasurement | None:
    points_m, directions = silhouette.compute_interior_points(chain)
    matches = match(points_m, chain.nodes_m)
    is_inner = (matches.segment > 0) & (matches.segment < len(chain.nodes_m) - 2)
    is_near = is_inner & (matches.distance_m < 2 * chain.radius_m + _SEARCH_RADIUS_M)
    # A short visible piece cannot separate the camera's offset from the chain's local error.
    if len(np.unique(matches.segment[is_near])) < _MIN_VISIBLE_FRACTION * len(chain.nodes_m):
        return None
    # The signed distance between a ray and the axis lies along the normal of both.
    tangents = unit(np.diff(chain.nodes_m, axis=0))[matches.segment[is_near]]
    normals = unit(np.cross(directions[is_near], tangents))
    distances_m, basis = dots(matches.offset_m[is_near], normals), normals[:, :2]
    damping = _OFFSET_DAMPING * len(basis) * np.eye(2)
    offset_xy_m = np.linalg.solve(basis.T @ basis + damping, basis.T @ distances_m)
    # Rays fill the tube's width evenly.
    radius_m = float(np.quantile(np.abs(distances_m - basis @ offset_xy_m), _EDGE_QUANTILE)) / _EDGE_QUANTILE
    shift_m = np.append(offset_xy_m, 0)
    overhangs_m = np.full(2, np.nan)
    for index, nodes_m in enumerate((chain.nodes_m, chain.nodes_m[::-1])):
        steps_from_end = len(nodes_m) - 2 - matches.segment if index else matches.segment
        at_end = steps_from_end < _END_SEARCH_M / lengths(nodes_m[1] - nodes_m[0])
        overhangs_m[index] = _measure_overhang(
            silhouette, nodes_m + shift_m, chain.radius_m, points_m[at_end], directions[at_end]
        )
    return ViewMeasurement(radius_m, offset_xy_m, overhangs_m)


def _measure_overhang(
    silhouette: Silhouette, nodes_m: np.ndarray, radius_m: float, points_m: np.ndarray, directions: np.ndarray
) -> float:
    """Return how far beyond `nodes_m[0]` the end cap's center must lie to cover the outermost ray."""
    # A lifted end hangs from the fingers or curls, so it has no one direction.
    if nodes_m[0, 2] > radius_m + _MAX_END_LIFT_M:
        return np.nan
    outward = unit(nodes_m[0] - nodes_m[_END_NODE_COUNT - 1])
    pixel_m = float(lengths(nodes_m[0] - silhouette.camera.pose[:3, 3])) / silhouette.camera.fx
    crossed = np.cross(directions, outward)
    sines = lengths(crossed).clip(min=0.1)
    normals, offsets_m = crossed / sines[:, None], points_m - nodes_m[0]
    lateral_m = dots(offsets_m, normals)
    along_m = dots(offsets_m, np.cross(normals, directions)) / sines
    centers_m = along_m - np.sqrt((radius_m**2 - lateral_m**2).clip(min=0)) / sines
    is_on_rope = (np.abs(lateral_m) < max(0.8 * radius_m, 1.5 * pixel_m)) & (centers_m < _END_SEARCH_M)
    # The second outermost ray ignores a stray pixel, and lies about half a pixel inside the outline.
    outermost_m = np.sort(centers_m[is_on_rope])[-2:-1]
    overhang_m = float(outermost_m[0]) + pixel_m / 2 if len(outermost_m) else -_END_SEARCH_M
    probes_m = nodes_m[0] + np.outer(overhang_m + np.array([0, 1.5 * radius_m + 2 * pixel_m]), outward)
    return overhang_m if silhouette.find_visible(probes_m).all() else np.nan
