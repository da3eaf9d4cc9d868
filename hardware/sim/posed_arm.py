"""A simulated arm that can take any pose: put there by hand, or turning its joints."""

import numpy as np

from hardware.errors import RigFault
from hardware.kinematics import Joints, Kinematics, base_from_flange
from hardware.protocols import ArmState, Clock
from hardware.transforms import Transform, Vector


class PosedArm:
    def __init__(self, kinematics: Kinematics, clock: Clock, joints_rad: Joints) -> None:
        self._kinematics, self._clock, self._closed = kinematics, clock, False
        self.place(joints_rad)

    def place(self, joints_rad: Joints) -> None:
        """What a person's hands do."""
        self._turn = joints_rad, joints_rad, -1.0, 0.0

    def state(self) -> ArmState:
        now_s, (start_rad, end_rad, start_s, end_s) = self._clock.now(), self._turn
        joints_rad = start_rad + min((now_s - start_s) / (end_s - start_s), 1.0) * (end_rad - start_rad)
        return ArmState(
            now_s, joints_rad, self._kinematics.skeleton(joints_rad)[-1], now_s < end_s, self._closed
        )

    def flange(self) -> Transform:
        return base_from_flange(self.state().joints_rad)

    def start_turn(self, joints_rad: Joints, speed_rad_s: float) -> None:
        now = self.state()
        seconds = np.abs(joints_rad - now.joints_rad).max() / speed_rad_s + 1e-6
        self._turn = now.joints_rad, joints_rad, now.time_s, now.time_s + seconds

    def start_move(self, tip_m: Vector, speed_m_s: float) -> None:
        raise RigFault("the arm of the calibration scene makes no straight motions")

    def start_grip(self, closed: bool) -> None:
        self._closed = closed

    def stop(self) -> None:
        self.place(self.state().joints_rad)
