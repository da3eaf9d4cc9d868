"""Goals for cloth and toys: the ways in which the tracked rest shape can lie on a target."""

import numpy as np
from scipy.spatial import ConvexHull, Delaunay, KDTree
from scipy.spatial.distance import pdist

from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.folds import creases
from dyg2t_robot.goals.goal import COMPARED_POINTS, TARGET_POINTS, Goal
from dyg2t_robot.perception.clouds import chamfer_m, thin
from dyg2t_robot.tracking.alignment import alignments
from dyg2t_robot.tracking.body import Body, Form
from dyg2t_robot.tracking.forms import fit_solid
from hardware.settings import Points
from hardware.transforms import apply, rigid
from hardware.triangles import area_m2, even_sites

_POINTS = 2000
_CELL_M = 0.004
_AS_GOOD_M = 0.0006
# A shape that lies this near to the target, beyond what sampling explains, stands for it.
_SAME_M, _OTHER_OBJECT_M = 0.003, 0.012
# Two views of one solid differ by this much, since each guesses the side that the other sees.
_OTHER_VIEW_M = 0.007
_SCAN_SPACING_M, _MIN_UNDERSIDE_FRACTION = 0.02, 0.15
_AREA_RATIOS = (0.22, 1.15)
_FLAT_RATIO, _MAX_SHORTFALL = 0.97, 0.07
_COVERED_SHARE, _FILLED_SHARE, _FILLED_GAP_M = 0.9, 0.6, 0.035
_SIDE_RATIO, _SPAN_RATIO = 0.7, 1.07
_SECTOR_RAD, _RIM_RANK = np.pi / 16, 6


def body_goal(target_m: Points, body: Body, name: str) -> Goal:
    """Refuses a target that this object cannot take."""
    form = body.form
    ratio = spread_m2(target_m) / spread_m2(form.rest_m)
    filled = [_filled(target_m)] if form.is_sheet and _is_patchy(target_m) else []
    if not form.is_sheet and (goal := _match_solid_scan(target_m, form)) is not None:
        return goal
    # The hull of n scattered points falls short of a square by about 8/3 ln(n) / n.
    is_flat = ratio + min(8 / 3 * np.log(len(target_m)) / len(target_m), _MAX_SHORTFALL) > _FLAT_RATIO
    for shown_m in [*filled, target_m]:
        ways = _laid_on(shown_m, form) + (_folds(shown_m, form) if form.is_sheet and not is_flat else [])
        error_m, best = _select_best(ways, shown_m)
        if error_m < _SAME_M or _is_side_of(best[0], target_m, ratio):
            return Goal(best[0].surface(TARGET_POINTS), best)
    if not form.is_sheet and error_m < _OTHER_OBJECT_M:
        return Goal(target_m, best)
    footprint = len(thin(target_m[:, :2], 3 * _CELL_M)) * (3 * _CELL_M) ** 2 / form.area_m2
    lies_low = np.percentile(target_m[:, 2], 50) < 0.02
    is_within_span = _span_m(target_m) < _SPAN_RATIO * _span_m(form.rest_m)
    if (
        form.is_sheet
        and lies_low
        and is_within_span
        and _AREA_RATIOS[0] < footprint
        and ratio < _AREA_RATIOS[1]
    ):
        return Goal(target_m, ())
    raise BadInput(
        f"{name} is no shape that this object of {body.size} can take: "
        "it is wrongly scaled, or meant for another object"
    )


def _match_solid_scan(target_m: Points, form: Form) -> Goal | None:
    """Closes a scan that has no underside, as a start is closed, and aligns the two closed surfaces.

    None if `target_m` is no such scan, or shows another shape.
    """
    if _has_underside(target_m) or (scanned := fit_solid(target_m, _SCAN_SPACING_M)) is None:
        return None
    surface_m = Body(scanned, scanned.rest_m).surface(TARGET_POINTS)
    error_m, best = _select_best(_laid_on(surface_m, form), surface_m)
    if error_m >= _OTHER_OBJECT_M:
        return None
    return Goal(best[0].surface(TARGET_POINTS) if error_m < _OTHER_VIEW_M else surface_m, best)


def _has_underside(target_m: Points) -> bool:
    """Whether the cloud has a lower surface beneath its top."""
    top_m = target_m[target_m[:, 2] >= np.percentile(target_m[:, 2], 75)]
    is_beneath = KDTree(top_m[:, :2]).query(target_m[:, :2])[0] < _CELL_M
    return bool(np.mean(target_m[is_beneath, 2] < top_m[:, 2].min() / 4) > _MIN_UNDERSIDE_FRACTION)


def _select_best(ways: list[Body], target_m: Points) -> tuple[float, tuple[Body, ...]]:
    """The least misfit in metres, and the poses that fit about as well, the best first."""
    errors_m = np.array([_misfit_m(way, target_m) for way in ways])
    best = tuple(ways[i] for i in errors_m.argsort() if errors_m[i] < errors_m.min() + _AS_GOOD_M)
    return float(errors_m.min()), best


def _hull(points_m: Points) -> ConvexHull:
    return ConvexHull(points_m[:, :2], qhull_options="QJ")


def spread_m2(points_m: Points) -> float:
    return float(_hull(points_m).volume)


def _span_m(points_m: Points) -> float:
    """The greatest width, which no fold adds to."""
    return float(pdist(points_m[_hull(points_m).vertices, :2]).max())


def plan_view(points_m: Points) -> Points:
    return thin(points_m * [1, 1, 0], _CELL_M)


def _is_patchy(target_m: Points) -> bool:
    cells_m = thin(target_m[:, :2], 2 * _CELL_M)
    return len(cells_m) * (2 * _CELL_M) ** 2 < _COVERED_SHARE * spread_m2(target_m)


def _filled(target_m: Points) -> Points:
    """Evenly across the small gaps between the points; or, if they are a bare outline, across all."""
    faces = Delaunay(target_m[:, :2], qhull_options="QJ").simplices
    corners_m = target_m[faces]
    small = faces[np.linalg.norm(corners_m - np.roll(corners_m, 1, axis=1), axis=-1).max(1) < _FILLED_GAP_M]
    is_outline = area_m2(target_m * [1, 1, 0], small) <= _FILLED_SHARE * spread_m2(target_m)
    return even_sites(target_m * [1, 1, 0], faces if is_outline else small, 4 * COMPARED_POINTS).at(target_m)


def _is_side_of(way: Body, target_m: Points, ratio: float) -> bool:
    """A few points of a solid, or the side that a camera sees, lie all on it and are nearly as wide."""
    if way.form.is_sheet or ratio < _SIDE_RATIO:
        return False
    return bool(KDTree(way.surface(TARGET_POINTS)).query(target_m)[0].mean() < _SAME_M)


def _misfit_m(way: Body, target_m: Points) -> float:
    """The Chamfer distance, less what two samples of one shape would score."""
    view = plan_view if way.form.is_sheet else np.asarray
    own_m, other_m = view(way.surface(COMPARED_POINTS)), view(way.surface(TARGET_POINTS))
    return chamfer_m(own_m, view(target_m)) - chamfer_m(own_m, other_m)


def _laid_on(target_m: Points, form: Form) -> list[Body]:
    view = plan_view if form.is_sheet else np.asarray
    fits = alignments(view(Body(form, form.rest_m).surface(2 * _POINTS)), view(target_m))
    ways = [Body(form, apply(moved, form.rest_m)) for _, moved in fits]
    return [_rim_on_rim(way, target_m) for way in ways] if form.is_sheet else ways


def _rim_on_rim(way: Body, target_m: Points) -> Body:
    """Nearest points hardly show a sheet's turn, and lean toward the denser side. Its rim does neither."""
    for _ in range(3):
        centre_m = way.nodes_m.mean(0)
        points_m, edges = (target_m - centre_m)[:, :2], _hull(way.nodes_m - centre_m).equations
        beyond_m = points_m @ edges[:, :2].T + edges[:, 2]
        sectors = np.floor(np.angle(points_m @ [1, 1j]) / _SECTOR_RAD)
        distances_m = beyond_m.max(1)
        order = np.lexsort([-distances_m, sectors])
        _, first, counts = np.unique(sectors[order], return_index=True, return_counts=True)
        rim, inner = order[first], order[first + np.minimum(_RIM_RANK, counts - 1)]
        # The outermost point is short of the rim by the mean gap between the points, whatever their density.
        offsets_m = distances_m[rim] + (distances_m[rim] - distances_m[inner]) / _RIM_RANK
        normals = edges[beyond_m[rim].argmax(1), :2]
        by_turn_m = points_m[rim, 0] * normals[:, 1] - points_m[rim, 1] * normals[:, 0]
        # The last unknown is the margin by which a sample falls short of the rim, or noise passes it.
        slopes = np.column_stack([normals, by_turn_m, np.ones(len(rim))])
        # A notch in the target, as an unfolded flap leaves, says nothing of the rim.
        weights = 1 / np.hypot(offsets_m - np.median(offsets_m), _CELL_M) ** 2
        x_m, y_m, turn_rad, _ = np.linalg.lstsq(slopes * weights[:, None], offsets_m * weights, rcond=0.01)[0]
        moved = rigid(np.array([0, 0, turn_rad]), centre_m + np.array([x_m, y_m, 0]))
        way = Body(way.form, apply(moved, way.nodes_m - centre_m))
    return way


def _folds(target_m: Points, form: Form) -> list[Body]:
    """The sheet folded once, which is found by unfolding the target about each of its sides."""
    ways, thickness_m = [], 2 * form.half_thickness_m
    flap_m = target_m[target_m[:, 2] > max(1.5 * thickness_m, 0.002)]
    for crease in creases(target_m):
        # A half fold is all flap, whether or not the target's heights say so.
        choices = [np.vstack([target_m, crease.mirror(part_m)]) for part_m in (target_m, flap_m)]
        misses = [abs(spread_m2(points_m) / spread_m2(form.rest_m) - 1) for points_m in choices]
        if min(misses) < 0.15:
            flat = _laid_on(choices[int(np.argmin(misses))], form)
            ways += [Body(form, crease.fold(way.nodes_m, thickness_m)) for way in flat]
    return ways
