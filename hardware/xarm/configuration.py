"""Applies the rig's settings to the controller for one command, and restores the operator's afterwards."""

from hardware.errors import RigFault
from hardware.kinematics import Kinematics
from hardware.sweep import Limits
from hardware.xarm import controller
from hardware.xarm.link import Link
from hardware.xarm.safety import (
    read_safety_settings,
    require_joints_in_range,
    tighten_safety_settings,
    write_safety_settings,
)
from hardware.xarm.settings import ArmSettings

_JERK_MM_S3 = 10_000  # The factory's 1,000 would spend half a second on every start.


class Configuration:
    """The constructor only reads. `safety` is in force between `apply` and `restore`."""

    def __init__(
        self, link: Link, settings: ArmSettings, kinematics: Kinematics, limits: Limits | None
    ) -> None:
        self._settings, self._tool = settings, kinematics.tool
        self._original_safety = read_safety_settings(link)
        self._original_dynamics = controller.get_dynamics(link)
        self.safety = tighten_safety_settings(self._original_safety, settings, kinematics, limits)
        if self.safety.reduced_enabled:
            require_joints_in_range(link, self.safety)

    def apply(self, link: Link, with_board: bool) -> None:
        """Leave the arm ready in position mode. The limits are in force before it first is."""
        controller.enable_motors(link)
        controller.select_position_mode(link)
        write_safety_settings(link, self.safety, self._tool)
        self.write_payload(link, with_board)

    def write_payload(self, link: Link, with_board: bool) -> None:
        """If the tool's mass is not configured, the controller keeps its own payload."""
        dynamics = self._original_dynamics._replace(jerk_mm_s3=_JERK_MM_S3)
        if (tool_kg := self._settings.payload_kg[self._tool.kind]) is not None:
            board_kg = (self._settings.board_kg or 0.0) * with_board
            moment_kg_m = tool_kg * self._settings.payload_centre_m + board_kg * self._tool.length_m
            center_mm = 1000 * moment_kg_m / (tool_kg + board_kg) if moment_kg_m else 0.0
            dynamics = dynamics._replace(payload_kg=tool_kg + board_kg, center_mm=(0.0, 0.0, center_mm))
        controller.write_dynamics(link, dynamics)

    def restore(self, link: Link, may_make_ready: bool) -> bool:
        """Restore a stopped arm's settings, and return whether its payload and jerk are among them."""
        controller.select_position_mode(link)
        try:
            if may_make_ready:
                link.require_no_error()
                controller.write_dynamics(link, self._original_dynamics)
        except RigFault:
            may_make_ready = False
        finally:
            link.halt()
        write_safety_settings(link, self._original_safety, self._tool)
        link.halt()  # from state 5
        return may_make_ready or controller.get_dynamics(link) == self._original_dynamics
