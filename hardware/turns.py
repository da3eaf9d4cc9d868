"""Checks on the arm's posture, and on motions of its joints, in which the tool need not point down."""

import numpy as np

from hardware.errors import MotionRefused, RigFault
from hardware.kinematics import LINK_RADII_M, Joints, Kinematics, base_from_flange, within_limits
from hardware.settings import Points
from hardware.sweep import Limits
from hardware.transforms import apply

_POSTURE_M = 0.03
_SAMPLE_RAD = 0.01
_MARGIN_M = 0.02
_MAX_TURN_RAD_S = 0.4


def require_posture(kinematics: Kinematics, joints_rad: Joints) -> None:
    """The sweep takes the tool to point down and the elbow to be up."""
    line_m = kinematics.skeleton(joints_rad)
    if (swept_rad := kinematics.joints_for(line_m[-1])) is None:
        raise RigFault("the tool cannot point down where it is; jog it to the middle of the table")
    apart_m = np.linalg.norm(kinematics.skeleton(swept_rad) - line_m, axis=1)
    if apart_m[-2] > _POSTURE_M:
        raise RigFault("the tool does not point down; align it in UFACTORY Studio")
    if apart_m.max() > _POSTURE_M + kinematics.swing_m:
        raise RigFault(
            f"the elbow or the wrist is {1000 * apart_m.max():.0f} mm from where the guard takes it to be; "
            "in UFACTORY Studio, jog the elbow up and the joints that roll the arm to 0"
        )


def check_turn(
    limits: Limits, kinematics: Kinematics, start: Joints, end: Joints, carried_m: Points, speed_m_s: float
) -> float:
    """The seconds that the turn takes if nothing exceeds the speed. Refuses one that is not safe."""
    if end.shape != start.shape or not within_limits(end) or not np.isfinite(carried_m).all():
        raise MotionRefused("the pose is not one of this arm")
    widest_rad = float(np.abs(end - start).max())
    path = np.linspace(start, end, int(widest_rad / _SAMPLE_RAD) + 2)
    lines_m = np.array([kinematics.skeleton(joints) for joints in path])
    loads_m = np.array([apply(kinematics.world_from_base @ base_from_flange(j), carried_m) for j in path])
    # Spheres along the moving links and the tool.
    links_m = np.linspace(lines_m[:, 1:-1], lines_m[:, 2:], 16, axis=2)
    radii_m = np.append(LINK_RADII_M[1:], kinematics.tool_parts_m[:, 0].max())
    if not limits.fence.contains(lines_m[:, -1]).all():
        raise MotionRefused("the way there leaves the fence")
    if (links_m[..., 2] < radii_m[:, None]).any() or (loads_m[..., 2] < _MARGIN_M).any():
        raise MotionRefused("the way there comes too close to the table")
    for box in limits.keep_out:
        grown = [box.contains(links_m[:, i], radius_m + _MARGIN_M) for i, radius_m in enumerate(radii_m)]
        if np.any(grown) or box.contains(loads_m, _MARGIN_M).any():
            raise MotionRefused("the way there crosses a keep-out box")
    # The controller knows nothing of the load, and would swing it into the base or the upper arm.
    inner_m = np.linspace(lines_m[:, :2], lines_m[:, 1:3], 8, axis=2).reshape(len(path), 1, -1, 3)
    if (np.linalg.norm(loads_m[:, :, None] - inner_m, axis=-1) < LINK_RADII_M[:2].max()).any():
        raise MotionRefused("the way there takes the load into the arm")
    strides_m = np.linalg.norm(np.diff(np.hstack([lines_m, loads_m]), axis=0), axis=-1)
    return max(float(strides_m.max()) * len(strides_m) / speed_m_s, widest_rad / _MAX_TURN_RAD_S)
