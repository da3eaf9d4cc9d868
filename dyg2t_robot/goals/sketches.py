"""What a drawing means for each object: a rope's line, an outline to lie in, or a cloth's crease."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.bodies import plan_view, spread_m2
from dyg2t_robot.goals.figures import laid_along, middle
from dyg2t_robot.goals.folds import Crease, crease_toward, folded
from dyg2t_robot.goals.goal import COMPARED_POINTS
from dyg2t_robot.perception.centre_line import trace
from dyg2t_robot.perception.clouds import clusters
from dyg2t_robot.tracking.alignment import alignments
from dyg2t_robot.tracking.body import Body
from dyg2t_robot.tracking.chain import Chain
from hardware.settings import Points
from hardware.transforms import apply
from hardware.triangles import Flat
from hardware.tube import arc_lengths

_CELL_M = 0.002
_JOINED_CELLS = 15  # A hand leaves gaps and tails of up to this size where an outline closes.
_LIFTED_PEN_M = 0.04
_ON_RIM_M, _ON_RIM_SHARE = 0.025, 0.85
_STRAIGHT = 0.08  # A crease's spread across it, over its spread along it.
_MIN_FLAP_SHARE = 0.05
_OTHER_SHAPE_M = 0.02


def sketched_rope(ink_m: Flat, chain: Chain, name: str) -> tuple[Points, str]:
    """No hand draws a rope's exact length, so the line is scaled about its middle."""
    if (count := len(clusters(ink_m, _LIFTED_PEN_M))) > 1:
        raise BadInput(f"{name} shows {count} separate lines; draw one for the rope")
    if (line := trace(ink_m)) is not None:
        stroke_m = line.line_m
    elif (rim_m := _enclosed(ink_m)[1]) is not None and _follows(ink_m, rim_m):
        stroke_m = np.roll(rim_m, -rim_m[:, 1].argmin(), axis=0)
    else:
        raise BadInput(f"{name} must show one line or loop for the rope, which neither crosses nor branches")
    scale = chain.length_m / arc_lengths(stroke_m)[-1]
    return laid_along(stroke_m, chain, name).surface(
        COMPARED_POINTS
    ), f"along the line, scaled by {scale:.2f}"


def sketched_body(ink_m: Flat, body: Body, name: str) -> tuple[Points, str]:
    """The outline gives the place, the heading and any fold. The size is the object's own."""
    (across, along), axes = np.linalg.eigh(np.cov(ink_m.T))
    if body.form.is_sheet and across < _STRAIGHT**2 * along:
        return _creased(body, Crease(ink_m.mean(0), axes[:, 0]), name), "folded along the line"
    area_m, rim_m = _enclosed(ink_m)
    if rim_m is None:
        also = ", or a straight line to fold along" * body.form.is_sheet
        raise BadInput(f"{name} must show a closed outline for the object to lie in{also}")
    choices = [(body.surface(COMPARED_POINTS), "in the outline")]
    for side in ("left", "top", "top-left", "top-right") * body.form.is_sheet:
        choices.append((folded(body, crease_toward(body, side)), "folded into the outline"))
    fits = [(*_fitted(points_m, np.pad(area_m, [(0, 0), (0, 1)])), how) for points_m, how in choices]
    misfit_m, points_m, how = min(fits, key=lambda fit: fit[0])
    if misfit_m > _OTHER_SHAPE_M:
        raise BadInput(f"the outline in {name} is no shape that this object of {body.size} can take")
    return points_m, how


def _creased(body: Body, crease: Crease, name: str) -> Points:
    """The smaller part goes over the larger."""
    share = np.mean(crease.beyond_m(body.surface(COMPARED_POINTS)) > 0)
    if min(share, 1 - share) < _MIN_FLAP_SHARE:
        raise BadInput(f"the line in {name} does not cross the cloth as it lies now")
    return folded(body, crease if share <= 0.5 else Crease(crease.through_m, -crease.outward))


def _fitted(points_m: Points, area_m: Points) -> tuple[float, Points]:
    seen_m, centre_m = plan_view(points_m), middle(area_m)
    scale = np.sqrt(spread_m2(seen_m) / spread_m2(area_m))
    misfit_m, moved = alignments(seen_m, plan_view(centre_m + scale * (area_m - centre_m)))[0]
    return misfit_m, apply(moved, points_m)


def _enclosed(ink_m: Flat) -> tuple[Flat, Flat | None]:
    """The cells of the largest area that the ink surrounds or fills, and its rim if there is one."""
    origin_m = ink_m.min(0) - 2 * _JOINED_CELLS * _CELL_M
    cells = np.round((ink_m - origin_m) / _CELL_M).astype(int)
    grid = np.zeros(cells.max(0)[::-1] + 2 * _JOINED_CELLS, np.uint8)
    grid[cells[:, 1], cells[:, 0]] = 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_JOINED_CELLS, _JOINED_CELLS))
    filled = cv2.erode(_largest(cv2.dilate(grid, disc))[0], disc)
    area, rim = _largest(cv2.morphologyEx(filled, cv2.MORPH_OPEN, disc))
    area_m = origin_m + _CELL_M * np.argwhere(area.T)
    # The inside of a sharp bend fills up too, but is small beside the drawing.
    is_area = len(area_m) > 0 and len(area_m) * _CELL_M**2 > 0.3 * spread_m2(ink_m)
    return area_m, origin_m + _CELL_M * rim if is_area else None


def _largest(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest region, with its holes filled, and its rim."""
    rims = sorted(cv2.findContours(grid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea)
    return cv2.drawContours(0 * grid, rims[-1:], -1, (1,), cv2.FILLED), np.reshape(rims[-1:], (-1, 2))


def _follows(ink_m: Flat, rim_m: Flat) -> bool:
    return bool(np.mean(KDTree(rim_m).query(ink_m)[0] < _ON_RIM_M) > _ON_RIM_SHARE)
