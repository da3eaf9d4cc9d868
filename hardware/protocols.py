"""What a driver provides. Metres, radians and seconds; every failure raises `RigFault`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float, UInt8, UInt16


@dataclass(frozen=True)
class ArmState:
    time_s: float
    joints_rad: Float[np.ndarray, " joints"]
    tip_m: Float[np.ndarray, "3"]
    moving: bool  # the fingers' motion counts
    grasping: bool = False  # the fingers are closed; only the cameras can tell on what


@dataclass(frozen=True)
class Frame:
    """Colour and depth on one pixel grid. Depth is in the camera's `depth_unit_m`; 0 is no reading."""

    time_s: float
    rgb: UInt8[np.ndarray, "height width 3"]
    depth: UInt16[np.ndarray, "height width"]


class Arm(Protocol):
    """An arm whose tool points straight down. No call waits for a motion: the guard does the waiting."""

    def state(self) -> ArmState:
        """The latest state, with the tool tip in the world frame."""

    def start_move(self, tip_m: Float[np.ndarray, "3"], speed_m_s: float) -> None:
        """Begin one straight motion of the tool tip."""

    def start_grip(self, closed: bool) -> None:
        """Begin to close or open the fingers. An arm with a pusher need not have this."""

    def stop(self) -> None:
        """Halt now and drop whatever is queued. The fingers keep their hold."""


@runtime_checkable
class VettingArm(Protocol):
    def vet(self, path_m: Float[np.ndarray, "waypoints 3"], speeds_m_s: Sequence[float]) -> None:
        """Raise `MotionRefused` unless the arm's own controller would run these legs."""


class PosingArm(Arm, Protocol):
    """What calibration needs of an arm."""

    def flange(self) -> Float[np.ndarray, "4 4"]:
        """`base_from_flange`."""

    def start_turn(self, joints_rad: Float[np.ndarray, " joints"], speed_rad_s: float) -> None:
        """Begin to turn all joints in proportion; the one with furthest to go at this speed."""


class Camera(Protocol):
    def read(self, timeout_s: float) -> Frame:
        """The newest frame, stamped on the rig's clock."""


class Clock(Protocol):
    """The time that a rig's devices share. A simulated world runs while it sleeps."""

    def now(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...


class WallClock:
    """The clock of a real rig."""

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
