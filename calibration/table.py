"""The world frame, from the board on the table; and the tool's length, from its touches."""

from collections.abc import Mapping, Sequence

import numpy as np

from calibration.bundle import Bundle
from calibration.depth import DepthFit, table_plane
from calibration.views import View
from hardware.errors import BadInput
from hardware.kinematics import Tool
from hardware.transforms import Transform, apply, unit

_MAX_BASE_TILT_RAD = np.radians(2.0)
_MAX_TOUCH_TILT_RAD = np.radians(20.0)
_MAX_TOUCH_SPREAD_M = 0.004
_MAX_LENGTH_ERROR_M = 0.02


def world_from_root(
    bundle: Bundle, view: View, fits: Mapping[str, DepthFit], thickness_m: float
) -> Transform:
    """The board gives the origin and x. Depth covers more of the table, so it gives the plane if it can."""
    along, _, up, origin_m = bundle.board(view)[:3].T
    cloud_m = [
        apply(fits[n].root_from_camera, fits[n].scale * s.on_table_m) for n, s in view.sightings.items()
    ]
    on_plane_m, normal = table_plane(np.concatenate(cloud_m)) or (origin_m - thickness_m * up, up)
    up = normal * np.sign(normal @ up)
    origin_m = origin_m - (origin_m - on_plane_m) @ up * up
    across = unit(np.cross(up, along))
    if bundle.flange_from_board is not None:
        if (tilt_rad := np.arccos(min(up[2], 1.0))) > _MAX_BASE_TILT_RAD:
            raise BadInput(
                f"the table is {np.degrees(tilt_rad):.1f}° from square with the arm's base; "
                "did the board lie flat, and does the arm stand upright?"
            )
        across *= np.sign(across @ origin_m)  # Whichever way round the board lay, the arm is at negative y.
    root_from_world = np.eye(4)
    root_from_world[:3] = np.column_stack([np.cross(across, up), across, up, origin_m])
    return np.linalg.inv(root_from_world)


def tool_length_m(world_from_flange: Sequence[Transform], tool: Tool) -> tuple[float, float]:
    """The length, and how far the touches disagree. A tilted tool touches with its rim."""
    if not world_from_flange:
        raise BadInput("the photos have no touch of the table, so the tool's length is unknown")
    downward, heights_m = -np.array(world_from_flange)[:, 2, 2], np.array(world_from_flange)[:, 2, 3]
    if (downward < np.cos(_MAX_TOUCH_TILT_RAD)).any():
        raise BadInput("the tool was tilted by more than 20° as it touched the table; calibrate again")
    lengths_m = (heights_m - tool.radius_m * np.sqrt(np.maximum(1 - downward**2, 0))) / downward
    length_m, spread_m = float(np.median(lengths_m)), float(np.ptp(lengths_m))
    if spread_m > _MAX_TOUCH_SPREAD_M:
        raise BadInput(
            f"the touches disagree by {1000 * spread_m:.1f} mm; the tip must rest on the bare table"
        )
    if abs(length_m - tool.length_m) > _MAX_LENGTH_ERROR_M:
        raise BadInput(
            f"the tool measures {length_m:.3f} m from the flange, and tool.length_m is {tool.length_m}; "
            "correct that, or mount the right tool"
        )
    return length_m, spread_m
