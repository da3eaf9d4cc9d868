"""What the cameras and the arm measured at each moment of a calibration, boiled down."""

from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Float, Int

from calibration.board import Corners, corners_m, half_size_m
from calibration.settings import Board
from hardware.optics import Lens
from hardware.settings import Points
from hardware.transforms import Transform, apply, rigid

# The board lies on the table, is held by the arm, or is anywhere; or the tool's tip touches the table.
Kind = Literal["table", "held", "free", "touch"]

_SAMPLED_COLUMNS = 320
_NEAR_BOARD_M = 0.03
_AROUND_BOARD_M = 0.02
_TABLE_RADIUS_M = 0.35


@dataclass(frozen=True)
class Sighting:
    """The board in one camera. Depth points are in the camera's frame, and may be none."""

    ids: Int[np.ndarray, " corners"]
    slopes: Float[np.ndarray, "corners 2"]
    camera_from_board: Transform
    on_board_m: Points
    on_table_m: Points


@dataclass(frozen=True)
class View:
    name: str
    kind: Kind
    base_from_flange: Transform | None = None
    sightings: dict[str, Sighting] = field(default_factory=dict)


def sight(
    board: Board, lens: Lens, corners: Corners, kind: Kind, depth_m: Float[np.ndarray, "height width"] | None
) -> Sighting:
    ids, slopes = corners[0], lens.slopes(corners[1])
    arguments = corners_m(board)[ids], slopes, np.eye(3), np.zeros(5)
    turn, shift = cv2.solvePnPRefineLM(*arguments, *cv2.solvePnP(*arguments, flags=cv2.SOLVEPNP_SQPNP)[1:])
    camera_from_board = rigid(turn.ravel(), shift.ravel())
    points_m = np.zeros((0, 3)) if depth_m is None else _sample(lens, depth_m)
    local_m = apply(np.linalg.inv(camera_from_board), points_m)
    level = np.abs(local_m[:, 2]) < _NEAR_BOARD_M
    outside_m = (np.abs(local_m[:, :2]) - half_size_m(board)).max(1)
    around = (outside_m > _AROUND_BOARD_M) & (np.linalg.norm(local_m, axis=1) < _TABLE_RADIUS_M)
    on_board, on_table = level & (outside_m < -_AROUND_BOARD_M / 2), level & around & (kind == "table")
    return Sighting(ids, slopes, camera_from_board, points_m[on_board], points_m[on_table])


def _sample(lens: Lens, depth_m: Float[np.ndarray, "height width"]) -> Points:
    stride = max(lens.width // _SAMPLED_COLUMNS, 1)
    rows, columns = stride * np.array(np.nonzero(depth_m[::stride, ::stride]))
    if not len(rows):
        return np.zeros((0, 3))
    slopes = lens.slopes(np.column_stack([columns, rows]))
    return depth_m[rows, columns, None] * np.column_stack([slopes, np.ones(len(rows))])
