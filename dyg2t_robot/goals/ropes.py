"""Goals for ropes: the target's centre line or outline, given the rope's thickness."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

from dyg2t_robot.errors import BadInput
from dyg2t_robot.geometry.polylines import smooth_polyline
from dyg2t_robot.goals.goal import TARGET_POINTS, Goal
from dyg2t_robot.perception.centre_line import CentreLine, trace
from dyg2t_robot.perception.clouds import connected_graph, farthest_points, thin
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.rope.tube_fit import fit_tube, remove_rope_ramps
from hardware.settings import Points
from hardware.triangles import Flat
from hardware.tube import even_coordinates, resample, tube_surface

_LINE_RATIOS = (0.8, 1.25)
# The length of a loop or a crossing is only an estimate.
_OUTLINE_RATIOS = (0.6, 1.4)
_CELL_M, _NOISE_M = 0.003, 0.008
_AVERAGED_POINTS, _LOOP_SPACINGS = 7, 1.5
_MIN_SCAN_HEIGHT_M, _MIN_SCAN_POINTS_PER_M = 0.001, 1000
_FORWARD = np.array([0.93, 0.37, 0.0])  # Square to no line that a person would draw on purpose.


def rope_goal(target_m: Points, chain: Chain, name: str) -> Goal:
    """Refuses a target that this rope cannot take."""
    if (height_m := np.ptp(np.percentile(target_m[:, 2], [5, 80]))) > 4 * chain.radius_m + _NOISE_M:
        raise BadInput(
            f"{name} stands {1000 * height_m:.0f} mm tall, and this rope is {2000 * chain.radius_m:.0f} mm "
            "thick: it is in another frame, or meant for another object"
        )
    is_scan = height_m > _MIN_SCAN_HEIGHT_M and len(target_m) > _MIN_SCAN_POINTS_PER_M * chain.length_m
    # A scan gets the same fit as a start does, so that ramps and noise bias both alike.
    fit = fit_tube(target_m) if is_scan else None
    if is_scan:
        target_m = remove_rope_ramps(target_m)
    if (line := fit.line if fit else _open_line(thin(target_m[:, :2], _CELL_M))) is not None:
        if fit is None and height_m > chain.radius_m / 2:
            # A few points of a surface scatter about the line, which would zigzag and seem too long.
            spread_m = min(_AVERAGED_POINTS * chain.length_m / len(target_m), 2 * chain.radius_m)
            line = replace(line, line_m=smooth_polyline(line.line_m, spread_m))
        _require_length(line.length_m, chain, _LINE_RATIOS, name)
        return _along(line.axis(len(chain.nodes_m), chain.radius_m), chain)
    spine_m = _spine(target_m, chain.radius_m)
    net_m = spine_m[farthest_points(spine_m, max(0.015, 2 * chain.radius_m), 0)]
    _require_length(minimum_spanning_tree(connected_graph(net_m, 0)).sum(), chain, _OUTLINE_RATIOS, name)
    return Goal(_thicken(spine_m, chain.radius_m), ())


def _open_line(cells_m: Flat) -> CentreLine | None:
    """None for a loop, whose ends are no further apart than any other two neighbours."""
    if (line := trace(_bridged(cells_m, _CELL_M))) is None:
        return None
    spacing_m = np.median(KDTree(cells_m).query(cells_m, 2)[0][:, 1])
    return line if np.linalg.norm(line.line_m[0] - line.line_m[-1]) > _LOOP_SPACINGS * spacing_m else None


def _along(axis_m: Points, chain: Chain) -> Goal:
    # Which end the tracing began at depends on the sampling, and the plan must not.
    drawn = Chain(axis_m if (axis_m[-1] - axis_m[0]) @ _FORWARD > 0 else axis_m[::-1], chain.radius_m)
    fitted_m = resample(drawn.nodes_m, len(axis_m), trim_m=(drawn.length_m - chain.length_m) / 2)
    ways = tuple(Chain(way_m, chain.radius_m) for way_m in (fitted_m, fitted_m[::-1]))
    # A bare line may or may not take in the rope's round tips.
    is_same = abs(drawn.length_m - chain.length_m) < 2 * chain.radius_m + _NOISE_M
    return Goal((ways[0] if is_same else drawn).surface(TARGET_POINTS), ways)


def _require_length(length_m: float, chain: Chain, ratios: tuple[float, float], name: str) -> None:
    if not ratios[0] <= length_m / chain.length_m <= ratios[1]:
        raise BadInput(
            f"{name} takes about {1000 * length_m:.0f} mm of rope, and this rope is "
            f"{1000 * chain.length_m:.0f} mm long: it is wrongly scaled, or meant for another object"
        )


def _spine(target_m: Points, radius_m: float) -> Points:
    """The target's footprint, drawn in from its edges and filled in between sparse points."""
    cells_m = thin(target_m[:, :2], _CELL_M)
    cells_m = np.array(
        [cells_m[near].mean(0) for near in KDTree(cells_m).query_ball_point(cells_m, 2.2 * radius_m)]
    )
    filled_m = _bridged(thin(cells_m, _CELL_M), 0.002)
    return np.column_stack([filled_m, np.full(len(filled_m), radius_m)])


def _bridged(cells_m: Flat, size_m: float) -> Flat:
    """With points along the shortest links that join them all, so that sparse stretches count in full."""
    first, second = minimum_spanning_tree(connected_graph(cells_m, 0)).nonzero()
    return thin(np.vstack([cells_m, *np.linspace(cells_m[first], cells_m[second], 40)]), size_m)


def _thicken(spine_m: Points, radius_m: float) -> Points:
    ball_m = tube_surface(np.array([[0.0, 0, 0], [1e-6, 0, 0]]), radius_m, even_coordinates(300))
    points_m = (spine_m[:, None] + ball_m).reshape(-1, 3)
    return thin(points_m[KDTree(spine_m).query(points_m)[0] > 0.95 * radius_m], 0.002)
