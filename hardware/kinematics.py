"""The xArm 5, 6 and 7, from UFACTORY's published Denavit-Hartenberg parameters and joint limits.

The number of joint angles tells the three apart. An xArm 5 is an xArm 6 whose forearm cannot roll.
"""

import math
from typing import Literal, Self

import numpy as np
from jaxtyping import Float
from pydantic import PositiveFloat
from scipy.spatial.transform import Rotation

from hardware.jit import compile_kernel
from hardware.settings import Points, Record, Xyz
from hardware.transforms import Transform, Vector, apply, rigid

Joints = Float[np.ndarray, " joints"]

# A row for each joint: d and a in millimetres, alpha and the angle's offset in degrees.
_UNITS = np.array([1e-3, 1e-3, np.pi / 180, np.pi / 180])
_SIX = _UNITS * [
    [267, 0, -90, 0],
    [0, 289.489, 0, -79.35],
    [0, 77.5, -90, 79.35],
    [342.5, 0, 90, 0],
    [0, 76, -90, 0],
    [97, 0, 0, 0],
]
_SEVEN = _UNITS * [
    [267, 0, -90, 0],
    [0, 0, 90, 0],
    [293, 52.5, 90, 0],
    [0, 77.5, 90, 0],
    [342.5, 0, 90, 0],
    [0, 76, -90, 0],
    [97, 0, 0, 0],
]
# Of the shoulder, the elbow as an xArm 6 counts it, and the wrist: the narrower of two production series.
_LOW_RAD, _HIGH_RAD = np.radians([[-117.0, -219.0, -97.0], [116.0, 10.0, 180.0]])
_SEVEN_ELBOW_HIGH_RAD = math.radians(6.0)

SHOULDER_M = float(_SIX[0, 0])
# Capsules of these radii around the skeleton's first six segments enclose the links.
LINK_RADII_M = np.array([0.08, 0.085, 0.07, 0.06, 0.055, 0.05])
# How far a real arm's joints may be from the posture of `joints_for`. An xArm 7 picks its own elbow angle.
_SWING_M = {5: 0.0, 6: 0.0, 7: 0.08}
_FINGER_M = 0.015


class Tool(Record):
    """A pusher or a gripper, as a cylinder along the flange's axis."""

    kind: str
    radius_m: PositiveFloat
    length_m: PositiveFloat


class Hand(Record):
    """What of a real gripper is wider than its closed fingers."""

    opening_m: PositiveFloat
    body_radius_m: PositiveFloat
    body_above_tip_m: PositiveFloat


class Mount(Record):
    """Which arm stands where. Its base is turned by the yaw, then tilted about the world's x and y."""

    position_m: Xyz
    yaw_rad: float
    tilt_rad: tuple[float, float] = (0.0, 0.0)
    joints: Literal[5, 6, 7] = 6

    @classmethod
    def at(cls, world_from_base: Transform, joints: int) -> Self:
        yaw, *tilt = Rotation.from_matrix(world_from_base[:3, :3]).as_euler("zxy")
        values = {"position_m": world_from_base[:3, 3].tolist(), "yaw_rad": yaw, "tilt_rad": tilt}
        return cls.model_validate(values | {"joints": joints})

    @property
    def world_from_base(self) -> Transform:
        turn = Rotation.from_euler("zxy", [self.yaw_rad, *self.tilt_rad])
        return rigid(turn.as_rotvec(), np.array(self.position_m))


@compile_kernel(nogil=True)
def _chain(joints_rad: Joints) -> tuple[Float[np.ndarray, "8 3"], Vector, Vector, Vector]:
    """The base, shoulder, elbow, forearm, wrist, hand and flange, a spare row, and the flange's axes."""
    count = len(joints_rad)
    table, points, filled = _SEVEN if count == 7 else _SIX, np.zeros((8, 3)), 0
    x, y, z = np.eye(3)
    for i in range(len(table)):
        angle = joints_rad[i] if count > 5 or i < 3 else joints_rad[i - 1] * (i > 3)
        d, a, alpha, theta = table[i, 0], table[i, 1], table[i, 2], table[i, 3] + angle
        x, y = math.cos(theta) * x + math.sin(theta) * y, math.cos(theta) * y - math.sin(theta) * x
        if d or a:
            points[filled + 1] = points[filled] + d * z + a * x
            filled += 1
        y, z = math.cos(alpha) * y + math.sin(alpha) * z, math.cos(alpha) * z - math.sin(alpha) * y
    return points, x, y, z


@compile_kernel(nogil=True)
def skeleton(joints_rad: Joints, tool_length_m: float) -> Float[np.ndarray, "8 3"]:
    """The base, the six corners of the arm and the tool tip, in the base frame."""
    points, _, _, z = _chain(joints_rad)
    points[7] = points[6] + tool_length_m * z
    return points


def base_from_flange(joints_rad: Joints) -> Transform:
    points, *axes = _chain(joints_rad)
    return np.vstack([np.column_stack([*axes, points[6]]), [0, 0, 0, 1]])


@compile_kernel(nogil=True)
def solve_tool_down(x: float, y: float, flange_z: float, joints_rad: Joints) -> bool:
    """Fill in the elbow-up joints that put the flange there, facing down. False if out of reach."""
    seven = len(joints_rad) == 7
    out, up = math.hypot(x, y) - _SIX[4, 1], flange_z + _SIX[5, 0] - SHOULDER_M
    upper = math.hypot(_SEVEN[2, 0], _SEVEN[2, 1]) if seven else _SIX[1, 1]
    upright = math.atan2(_SEVEN[2, 0], _SEVEN[2, 1]) if seven else -_SIX[1, 3]
    fore, span = math.hypot(_SIX[2, 1], _SIX[3, 0]), math.hypot(out, up)
    if not (out > 0 and abs(upper - fore) < span < upper + fore):
        return False
    raised = math.atan2(up, out) + math.acos((upper**2 + span**2 - fore**2) / (2 * upper * span))
    lowered = math.atan2(upper * math.sin(raised) - up, out - upper * math.cos(raised))
    pitch = lowered - math.atan2(_SIX[3, 0], _SIX[2, 1])
    shoulder, elbow, wrist = upright - raised, pitch - upright + raised, -pitch
    joints_rad[:] = 0.0
    joints_rad[0] = joints_rad[-1] = math.atan2(y, x)
    joints_rad[1], joints_rad[-2] = shoulder, wrist
    joints_rad[3 if seven else 2] = -elbow if seven else elbow
    return within_limits(joints_rad)


@compile_kernel(nogil=True)
def within_limits(joints_rad: Joints) -> bool:
    seven = len(joints_rad) == 7
    elbow = -joints_rad[3] if seven else joints_rad[2]
    within = not seven or elbow <= _SEVEN_ELBOW_HIGH_RAD
    for i, angle in enumerate((joints_rad[1], elbow, joints_rad[-2])):
        within &= _LOW_RAD[i] <= angle <= _HIGH_RAD[i]
    for angle in joints_rad:
        within &= abs(angle) <= 2 * math.pi
    return within


class Kinematics:
    """A mounted arm with its tool, in the world frame."""

    def __init__(self, mount: Mount, tool: Tool, hand: Hand | None = None) -> None:
        self.tool, self.joints, self.swing_m = tool, mount.joints, _SWING_M[mount.joints]
        self.world_from_base = mount.world_from_base
        self.base_from_world = np.linalg.inv(self.world_from_base)
        self.link_radii_m = LINK_RADII_M + self.swing_m * np.array([0, 1, 1, 1, 1, 0])
        # Upright cylinders that end at the flange: a radius, and how far above the tip each begins.
        self.tool_parts_m = np.array(
            [[hand.opening_m / 2 + _FINGER_M, 0.0], [hand.body_radius_m, hand.body_above_tip_m]]
            if hand
            else [[tool.radius_m, 0.0]]
        )

    def joints_for(self, tip_m: Vector) -> Joints | None:
        """Tool-down joints for a tip position, or None where the arm cannot reach."""
        x, y, z = apply(self.base_from_world, tip_m)
        joints_rad = np.empty(self.joints)
        return joints_rad if solve_tool_down(x, y, z + self.tool.length_m, joints_rad) else None

    def skeleton(self, joints_rad: Joints) -> Float[np.ndarray, "8 3"]:
        return apply(self.world_from_base, skeleton(joints_rad, self.tool.length_m))

    def capsules(
        self, joints_rad: Joints, link_margin_m: float, tool_margin_m: float
    ) -> tuple[Points, Float[np.ndarray, " segments"]]:
        """A line through the arm and the tool, and for each of its segments a radius that encloses them."""
        line_m = self.skeleton(joints_rad)
        for radius_m, above_m in self.tool_parts_m[1:]:
            # The capsule's round end stands for the body's taper.
            share = min((above_m + 0.6 * radius_m) / self.tool.length_m, 1.0)
            line_m = np.insert(line_m, -1, line_m[-1] + share * (line_m[6] - line_m[-1]), axis=0)
        return line_m, np.append(LINK_RADII_M + link_margin_m, self.tool_parts_m[::-1, 0] + tool_margin_m)
