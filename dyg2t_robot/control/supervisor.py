"""Someone who follows a run, approves each of its moves and may stop it."""

from typing import Protocol

from calibration.record import Calibration
from dyg2t_robot.control.policy import Decision
from dyg2t_robot.tracking.shape import Shape
from dyg2t_robot.tracking.tracker import Observation
from hardware.protocols import ArmState


class Stopped(Exception):
    """The supervisor ended the run."""


class Supervisor(Protocol):
    """Called on the loop's own thread. `approve` and `watch` raise `Stopped` to end the run."""

    def see(self, seen: Observation, calibration: Calibration) -> None:
        """Each tracked frame, while the arm is still."""

    def approve(self, shape: Shape, decision: Decision) -> None:
        """Return only once this move may run, this once."""

    def watch(self, state: ArmState) -> None:
        """Just before a move, and at each poll of the guard during it. It must not delay a real arm."""
