"""Identifies the controller, and changes its mode, state and payload with a read-back."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hardware.errors import RigFault
from hardware.xarm.link import CONFIGURATION_CHANGED, PAUSED, Link, is_close

_POSITION_MODE, _GUIDED_MODE = 0, 2
_OLDEST_FIRMWARE = (1, 11, 100)  # the first that can check a path
_MAX_MOUNT_TILT_RAD = np.radians(5)
_SLOW_REPLIES = 6


class Dynamics(NamedTuple):
    """The settings that pass through the motion queue, so that only a ready arm accepts them."""

    payload_kg: float
    center_mm: tuple[float, ...]
    jerk_mm_s3: float


def identify(link: Link) -> str:
    """The rig's name. Refuses a controller whose poses this driver would misread."""
    api = link.api
    link.wait_for_report()
    if api.device_type != api.axis:
        raise RigFault(f"the arm is of type {api.device_type}, not an xArm 5, 6 or 7")
    if api.version_number < _OLDEST_FIRMWARE:
        raise RigFault("the arm's firmware is older than 1.11.100; update it in UFACTORY Studio")
    if api.is_simulation_robot:
        raise RigFault("the controller is simulating; switch it to the real robot in UFACTORY Studio")
    if np.any(api.world_offset):
        raise RigFault("the controller has a base offset; set it to zero in UFACTORY Studio")
    gravity = np.array(api.gravity_direction)
    if -gravity[2] < np.cos(_MAX_MOUNT_TILT_RAD) * np.linalg.norm(gravity):
        raise RigFault(
            f"the controller's gravity direction is {gravity.round(2).tolist()}, not [0, 0, -1]; "
            "stand the arm upright, and set its mounting direction to floor in UFACTORY Studio"
        )
    return f"xarm{api.axis}-{api.sn}"


def clear_errors(link: Link, gripper: bool) -> None:
    """The arm stays stopped."""
    link.halt()
    # This answers with the error that it may just have cleared, so the outcome is read back.
    with suppress(RigFault):
        link.call("clean_error", replies=_SLOW_REPLIES)
    link.require_no_error()
    if gripper:
        link.call("clean_gripper_error", replies=3)


def enable_motors(link: Link) -> None:
    """The arm stays stopped, and errors stay uncleared."""
    link.halt()  # State 0 would resume whatever another program left in the queue.
    link.write("clean_warn")
    link.call("motion_enable", True, replies=_SLOW_REPLIES)


def select_position_mode(link: Link) -> None:
    link.call("set_mode", _POSITION_MODE)
    _wait_for_mode(link, _POSITION_MODE)


def start_guided_mode(link: Link) -> None:
    """Any later change of configuration returns the controller to position mode."""
    link.call("set_mode", _GUIDED_MODE)
    make_ready(link)
    _wait_for_mode(link, _GUIDED_MODE)


def make_ready(link: Link) -> None:
    def find_pending() -> list[str]:
        # State 5 can follow a change of configuration late. Any other stop is someone's decision.
        if (state := link.call("get_state")) == CONFIGURATION_CHANGED:
            link.call("set_state", 0)
        return ["the ready state"] * (state >= PAUSED)

    link.call("set_state", 0)
    link.wait_for_confirmation(find_pending)


def get_dynamics(link: Link) -> Dynamics:
    payload_kg, center_mm = link.api.tcp_load
    return Dynamics(payload_kg, tuple(center_mm), link.api.tcp_jerk)


def write_dynamics(link: Link, target: Dynamics) -> None:
    """Leaves the arm ready, so it must be in position mode with an empty queue."""
    link.wait_for_report()
    make_ready(link)
    if not is_close(get_dynamics(link).jerk_mm_s3, target.jerk_mm_s3):
        link.call("set_tcp_jerk", target.jerk_mm_s3)
        # Before the payload, whose change empties the queue.
        link.wait_for_confirmation(
            lambda: ["the jerk"] * (not is_close(link.api.tcp_jerk, target.jerk_mm_s3))
        )

    def find_pending() -> list[str]:
        return ["the payload"] * (not is_close(np.hstack(get_dynamics(link)), np.hstack(target)))

    if find_pending():
        link.write("set_tcp_load", target.payload_kg, list(target.center_mm))
        link.wait_for_confirmation(find_pending)
        make_ready(link)


def _wait_for_mode(link: Link, mode: int) -> None:
    link.wait_for_confirmation(lambda: [f"mode {mode}"] * (link.api.mode != mode))
