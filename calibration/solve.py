"""From views to a calibration, scored on views that it was not fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float

from calibration.board import corners_m
from calibration.bundle import Bundle, adjust, misses_m
from calibration.depth import DepthFit, fit_depth
from calibration.first_guess import chain_cameras, onto_arm, require_varied
from calibration.record import Calibration
from calibration.settings import Board
from calibration.table import tool_length_m, world_from_root
from calibration.views import View
from hardware.errors import BadInput
from hardware.kinematics import Mount, Tool
from hardware.optics import Lens
from hardware.settings import Points

Misses = dict[str, Float[np.ndarray, "corners 2"]]

_FOLDS = 4
_MAX_RESIDUAL_M = 0.005
_MAX_ARMLESS_RESIDUAL_M = 0.025  # The board shakes in a hand, and such a calibration can move no arm.
_MAX_SCALE_ERROR = 0.08
_OUTLIER_M, _OUTLIER_RATIO = 0.003, 4


@dataclass(frozen=True)
class Setup:
    """What is known beforehand. A repeat keeps the table and the tool of the calibration before it."""

    lenses: Mapping[str, Lens]
    depth_units_m: Mapping[str, float]
    board: Board
    tool: Tool
    joints: int = 6
    kept: Calibration | None = None


@dataclass(frozen=True)
class Solution:
    calibration: Calibration
    misses_m: Misses
    boards_m: Float[np.ndarray, "views corners 3"]
    report: dict[str, Any]


def solve(setup: Setup, all_views: Sequence[View]) -> Solution:
    board_m, views = corners_m(setup.board), [view for view in all_views if view.sightings]
    bundle = adjust(chain_cameras(list(setup.lenses), views), views, board_m)
    if armed := any(view.kind == "held" for view in all_views):
        bundle = adjust(onto_arm(bundle, [view for view in views if view.kind == "held"]), views, board_m)
    outliers = _outliers(bundle, views, board_m)
    if outliers:
        views = [view for view in views if view.name not in outliers]
        bundle = adjust(bundle, views, board_m)
    if armed:
        require_varied(
            [v.base_from_flange for v in views if v.kind == "held" and v.base_from_flange is not None]
        )
    misses = held_out_misses(bundle, views, board_m)
    _require_sound(bundle, misses, setup.board)
    fits = {name: fit_depth(bundle, views, name) for name in setup.lenses}
    report = {
        "views": len(views),
        "left_out": outliers,
        "square_mm": 1000 * bundle.scale * setup.board.square_m,
        "cameras": {name: _describe(name, views, misses[name], fits[name]) for name in setup.lenses},
    }

    if setup.kept and setup.kept.mount:
        mount, length_m, world = setup.kept.mount, setup.kept.tool_length_m, setup.kept.mount.world_from_base
    else:
        if not (tables := [view for view in views if view.kind == "table"]) and armed:
            raise BadInput("no camera saw the board on the table")
        origin = (tables or views)[0]
        world = world_from_root(bundle, origin, fits, setup.board.thickness_m * bool(tables))
        mount, length_m, report["origin"] = None, None, origin.name
        if armed:
            touches = [view.base_from_flange for view in all_views if view.kind == "touch"]
            length_m, spread_m = tool_length_m([world @ pose for pose in touches], setup.tool)
            mount, report["touch_spread_mm"] = Mount.at(world, setup.joints), 1000 * spread_m
    cameras = {
        name: lens.pinhole(setup.depth_units_m[name] * fits[name].scale, world @ fits[name].root_from_camera)
        for name, lens in setup.lenses.items()
    }
    calibration = Calibration(
        cameras=cameras, mount=mount, tool=setup.tool if mount else None, tool_length_m=length_m
    )
    boards_m = np.array([bundle.corners_m(view, board_m) for view in views]) @ world[:3, :3].T + world[:3, 3]
    return Solution(calibration, misses, boards_m, report)


def held_out_misses(bundle: Bundle, views: Sequence[View], board_m: Points) -> Misses:
    """Each view is left out once. Its board is then placed by the arm, or else by the other cameras."""
    misses = {name: [np.zeros((0, 2))] for name in bundle.cameras}
    armed = bundle.flange_from_board is not None
    scored = [view for view in views if (bundle.holds(view) if armed else len(view.sightings) > 1)]
    for fold in range(_FOLDS):
        tested = scored[fold::_FOLDS]
        left_out = {view.name for view in tested}
        rest = [view for view in views if view.name not in left_out]
        if not tested or not rest:
            continue
        fitted = adjust(bundle, rest, board_m)
        for name in bundle.cameras:
            seen = [view for view in tested if name in view.sightings]
            if not seen or sum(name in view.sightings for view in rest) == 0:
                continue
            placed = fitted if armed else adjust(fitted, [_without(v, name) for v in seen], board_m, True)
            misses[name] += [misses_m(placed, view, board_m)[name] for view in seen]
    return {name: np.concatenate(parts) for name, parts in misses.items()}


def rms_m(misses: Float[np.ndarray, "corners 2"]) -> float:
    return float(np.sqrt((misses**2).sum(1).mean()))


def _without(view: View, camera: str) -> View:
    return replace(view, sightings={name: seen for name, seen in view.sightings.items() if name != camera})


def _outliers(bundle: Bundle, views: Sequence[View], board_m: Points) -> list[str]:
    """Views in which the board or the arm moved as the pictures were taken."""
    errors_m = [rms_m(np.concatenate(list(misses_m(bundle, view, board_m).values()))) for view in views]
    limit_m = max(_OUTLIER_M, _OUTLIER_RATIO * float(np.median(errors_m)))
    return [view.name for view, error_m in zip(views, errors_m, strict=True) if error_m > limit_m]


def _require_sound(bundle: Bundle, misses: Misses, board: Board) -> None:
    limit_m = _MAX_ARMLESS_RESIDUAL_M if bundle.flange_from_board is None else _MAX_RESIDUAL_M
    for name, missed_m in misses.items():
        if not len(missed_m):
            raise BadInput(f"{name} saw the board too seldom for its pose to be checked; show it more poses")
        if not rms_m(missed_m) <= limit_m:
            raise BadInput(
                f"{name} misses held-out corners by {1000 * rms_m(missed_m):.1f} mm, and the limit is "
                f"{1000 * limit_m:.0f} mm; did a camera move, or the board slip or bend?"
            )
    if abs(bundle.scale - 1) > _MAX_SCALE_ERROR:
        raise BadInput(
            f"by the arm's travel, the squares measure {bundle.scale * board.square_m:.4f} m, and "
            f"board.square_m is {board.square_m}; correct it and board.marker_m"
        )


def _describe(name: str, views: Sequence[View], missed_m: np.ndarray, fit: DepthFit) -> dict[str, Any]:
    return {
        "views": sum(name in view.sightings for view in views),
        "held_out_mm": 1000 * rms_m(missed_m),
        "held_out_depth_mm": fit.held_out_m and 1000 * fit.held_out_m,
        "depth_scale": fit.scale,
    }
