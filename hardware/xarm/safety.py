"""The controller's safety settings: read them, combine them with the rig's limits, and write them."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hardware.errors import RigFault
from hardware.kinematics import Kinematics, Tool
from hardware.sweep import Limits
from hardware.transforms import Vector, apply
from hardware.xarm.link import Link, is_close
from hardware.xarm.settings import ArmSettings

_MAX_JOINT_SPEED_RAD_S = 1.5
_FENCE_MARGIN_MM = 1
_NO_TOOL_MODEL, _CYLINDER_MODEL = 0, 21
_GRIPPER_MODELS = {"xarm": 1, "g2": 9}
_DESCRIPTIONS = {
    "tcp_offset": "the TCP offset",
    "boundary_mm": "the fence's boundary",
    "fence_enabled": "the fence mode",
    "speed_mm_s": "the TCP speed limit",
    "joint_speed_rad_s": "the joint speed limit",
    "reduced_enabled": "the reduced mode",
    "sensitivity": "the collision sensitivity",
    "rebound_enabled": "the collision rebound",
    "self_collision_enabled": "the self-collision detection",
    "tool_model": "the self-collision tool model",
}


@dataclass(frozen=True)
class SafetySettings:
    """In the SDK's units. `boundary_mm` confines the TCP: x max, x min, y max, y min, z max, z min."""

    tcp_offset: tuple[float, ...]
    boundary_mm: tuple[int, ...]
    fence_enabled: bool
    speed_mm_s: float
    joint_speed_rad_s: float
    joint_range_rad: tuple[float, ...]  # min and max of each joint; never written
    reduced_enabled: bool
    sensitivity: int
    rebound_enabled: bool
    self_collision_enabled: bool
    tool_model: int

    def contains(self, tcp_mm: Vector) -> bool:
        high_mm, low_mm = np.reshape(self.boundary_mm, (3, 2)).T
        return bool(((low_mm <= tcp_mm) & (tcp_mm <= high_mm)).all())


def read_safety_settings(link: Link) -> SafetySettings:
    reduced, boundary, speed, joint_speed, joint_range, fence, rebound = link.call("get_reduced_states")
    link.wait_for_report()
    self_collision, tool_model, _ = link.api.self_collision_params
    return SafetySettings(
        tcp_offset=tuple(link.api.tcp_offset),
        boundary_mm=tuple(boundary),
        fence_enabled=bool(fence),
        speed_mm_s=speed,
        joint_speed_rad_s=joint_speed,
        joint_range_rad=tuple(joint_range),
        reduced_enabled=bool(reduced),
        sensitivity=link.api.collision_sensitivity,
        rebound_enabled=bool(rebound),
        self_collision_enabled=bool(self_collision),
        tool_model=tool_model,
    )


def require_joints_in_range(link: Link, safety: SafetySettings) -> None:
    """The stored joint range applies as soon as reduced mode is on."""
    joints_rad = link.call("get_joint_states", num=1)[0][: link.api.axis]
    ranges_deg = np.degrees(safety.joint_range_rad).reshape(-1, 2)
    for number, (joint_deg, (low, high)) in enumerate(
        zip(np.degrees(joints_rad), ranges_deg, strict=False), 1
    ):
        if low < high and not low <= joint_deg <= high:
            raise RigFault(
                f"joint {number} is at {joint_deg:.0f}°, outside the controller's reduced joint range of "
                f"{low:.0f}° to {high:.0f}°; change that range in UFACTORY Studio"
            )


def tighten_safety_settings(
    original: SafetySettings, settings: ArmSettings, kinematics: Kinematics, limits: Limits | None
) -> SafetySettings:
    """Return the stricter of each pair of values. Without `limits`, the fence and the speeds stay."""
    is_gripper = kinematics.tool.kind == "gripper"
    tool_model = _GRIPPER_MODELS[settings.gripper.model] if is_gripper else _CYLINDER_MODEL
    safety = replace(
        original,
        sensitivity=max(original.sensitivity, settings.collision_sensitivity),
        rebound_enabled=False,  # A rebound is a motion that the guard has not checked.
        self_collision_enabled=True,
        tool_model=tool_model if original.tool_model == _NO_TOOL_MODEL else original.tool_model,
    )
    if limits is None:
        return safety
    if not original.fence_enabled:  # Otherwise a new TCP would displace the operator's fence.
        safety = replace(safety, tcp_offset=(0, 0, 1000 * kinematics.tool.length_m, 0, 0, 0))
    # Stored speeds count even while reduced mode is off, because a safety input can switch it on. 0 is unset.
    return replace(
        safety,
        boundary_mm=_intersect_fences(safety, kinematics, limits),
        fence_enabled=True,
        speed_mm_s=min(original.speed_mm_s or np.inf, 1000 * limits.max_speed_m_s),
        joint_speed_rad_s=min(original.joint_speed_rad_s or np.inf, _MAX_JOINT_SPEED_RAD_S),
        reduced_enabled=True,
    )


def write_safety_settings(link: Link, target: SafetySettings, tool: Tool) -> None:
    """Write the values that differ, and read all back. The arm is never made ready.

    Every intermediate state is at least as strict as the looser of the current settings and `target`.
    """
    changed = _find_differences(read_safety_settings(link), target)

    def write(field: str, method: str, **keywords: Any) -> None:
        if field in changed:
            link.write(method, getattr(target, field), **keywords)

    # A fence that is on must not meet a boundary or a TCP that it was not meant for.
    if not target.fence_enabled:
        write("fence_enabled", "set_fence_mode")
    write("tcp_offset", "set_tcp_offset", wait=False)
    write("speed_mm_s", "set_reduced_max_tcp_speed")
    write("joint_speed_rad_s", "set_reduced_max_joint_speed")
    write("boundary_mm", "set_reduced_tcp_boundary")
    if {"speed_mm_s", "joint_speed_rad_s", "boundary_mm", "reduced_enabled"} & set(changed):
        link.write("set_reduced_mode", True)  # Only this applies the three values above.
        if not target.reduced_enabled:
            link.write("set_reduced_mode", False)
    if target.fence_enabled:
        write("fence_enabled", "set_fence_mode")
    write("sensitivity", "core.set_collis_sens")  # `set_collision_sensitivity` also sends state 0.
    write("rebound_enabled", "set_collision_rebound")
    write("tool_model", "set_collision_tool_model", radius=1000 * tool.radius_m, height=1000 * tool.length_m)
    write("self_collision_enabled", "set_self_collision_detection")
    if changed:
        link.wait_for_confirmation(
            lambda: [_DESCRIPTIONS[name] for name in _find_differences(read_safety_settings(link), target)]
        )


def _find_differences(first: SafetySettings, second: SafetySettings) -> list[str]:
    return [name for name in _DESCRIPTIONS if not is_close(getattr(first, name), getattr(second, name))]


def _intersect_fences(safety: SafetySettings, kinematics: Kinematics, limits: Limits) -> tuple[int, ...]:
    """The base-frame box around the TCP's positions within `limits.fence`, inside any active boundary."""
    corners_m = np.array(list(itertools.product(*limits.fence.corners.T)))
    x_mm, y_mm, z_mm = safety.tcp_offset[:3]
    # The tool points down, at any yaw.
    corners_mm = 1000 * apply(kinematics.base_from_world, corners_m)
    corners_mm[:, 2] += 1000 * kinematics.tool.length_m - z_mm
    margin_mm = _FENCE_MARGIN_MM + np.hypot(x_mm, y_mm) * np.array([1, 1, 0])
    high_mm, low_mm = np.ceil(corners_mm.max(0) + margin_mm), np.floor(corners_mm.min(0) - margin_mm)
    if safety.fence_enabled:
        high_mm = np.minimum(high_mm, safety.boundary_mm[::2])
        low_mm = np.maximum(low_mm, safety.boundary_mm[1::2])
    if (low_mm >= high_mm).any():  # The SDK would swap the two bounds.
        raise RigFault(
            f"the controller's safety boundary {list(safety.boundary_mm)} mm does not overlap `fence`; "
            "change it in UFACTORY Studio"
        )
    return tuple(np.column_stack([high_mm, low_mm]).ravel().astype(int).tolist())
