"""UFACTORY's xArm Gripper and Gripper G2."""

from hardware.errors import RigFault
from hardware.protocols import Clock
from hardware.xarm.link import Link
from hardware.xarm.settings import GripperSettings

_BAUD_RATE = 2_000_000
_PULSES_PER_M = 10_000
_SPEED_PULSES = 3000
_THERE_M = 0.003
_STILL_M = 0.0005
_HOLDING_S = 0.3


class Gripper:
    """Nothing here opens the fingers but `start`, so they keep their hold through any fault."""

    def __init__(self, link: Link, clock: Clock, settings: GripperSettings) -> None:
        self._link, self._clock, self._settings = link, clock, settings
        if (baud_rate := link.call("get_rs485_baudrate", replies=3)) != _BAUD_RATE:
            raise RigFault(
                f"the tool bus runs at {baud_rate} baud and the gripper needs {_BAUD_RATE}; "
                "select the gripper as the end effector in UFACTORY Studio"
            )
        self._gap_m, self._changed_s = self._read_gap_m(), clock.now()
        self._closed, self._moving = self._gap_m < settings.opening_m - _THERE_M, False
        self._enabled = False

    def start(self, closed: bool) -> None:
        if not self._enabled:
            self._link.call("set_gripper_enable", True, replies=3)
            self._link.call("set_gripper_mode", 0)
            self._link.call("set_gripper_speed", _SPEED_PULSES)
            self._enabled = True
        gap_m = 0.0 if closed else self._settings.opening_m
        # Without `wait_motion=False` the SDK first waits for the arm, with no deadline.
        if self._settings.model == "g2":
            self._link.call("set_gripper_g2_position", 1000 * gap_m, wait_motion=False)
        else:
            self._link.call("set_gripper_position", round(_PULSES_PER_M * gap_m), wait_motion=False)
        self._closed, self._moving, self._changed_s = closed, True, self._clock.now()

    def limit_opening(self) -> bool:
        """Start to narrow open fingers to `opening_m`, which the guard assumes. Returns whether they move."""
        if not (self._closed or self._moving) and self._read_gap_m() > self._settings.opening_m + _THERE_M:
            self.start(closed=False)
            return True
        return False

    def poll(self) -> tuple[bool, bool]:
        """Whether the fingers move, and whether they are closed."""
        if self._moving or self._closed:
            gap_m, now_s = self._read_gap_m(), self._clock.now()
            if abs(gap_m - self._gap_m) > _STILL_M:
                self._gap_m, self._changed_s = gap_m, now_s
            opened = gap_m > self._settings.opening_m - _THERE_M
            # Fingers that meet an object report no arrival; they only stop. Ones that never left are jammed.
            held = not opened and now_s - self._changed_s > _HOLDING_S
            self._moving &= not (held if self._closed else abs(gap_m - self._settings.opening_m) < _THERE_M)
        return self._moving, self._closed and not self._moving

    def _read_gap_m(self) -> float:
        # The G2's own call fails to unpack a fault's code, so this one asks first.
        pulses = self._link.call("get_gripper_position", replies=3)
        if self._settings.model == "g2":
            return self._link.call("get_gripper_g2_position") / 1000
        return pulses / _PULSES_PER_M
