"""An arm that follows its commands exactly: the motion of both the simulated arm and the mock."""

import numpy as np

from hardware.errors import RigFault
from hardware.kinematics import Kinematics
from hardware.protocols import ArmState, Clock
from hardware.transforms import Vector

_GRIP_S = 0.3


class IdealArm:
    def __init__(self, kinematics: Kinematics, clock: Clock, tip_m: Vector) -> None:
        self._kinematics, self._clock = kinematics, clock
        self._start_m = self._end_m = tip_m
        self._start_s = self._end_s = self._gripped_s = clock.now()
        self._closed = False

    def grasping_at(self, time_s: float) -> bool:
        """Fingers take hold once they have closed, and let go as they begin to open."""
        return self._closed and time_s >= self._gripped_s

    def tip_at(self, time_s: float) -> Vector:
        if time_s >= self._end_s:
            return self._end_m
        done = (time_s - self._start_s) / (self._end_s - self._start_s)
        return self._start_m + done * (self._end_m - self._start_m)

    def state(self) -> ArmState:
        now_s = self._clock.now()
        tip_m = self.tip_at(now_s)
        joints_rad = self._kinematics.joints_for(tip_m)
        if joints_rad is None:
            raise RigFault(f"the arm cannot reach {tip_m.round(3)}")
        moving = now_s < max(self._end_s, self._gripped_s)
        return ArmState(now_s, joints_rad, tip_m, moving, self.grasping_at(now_s))

    def start_grip(self, closed: bool) -> None:
        if closed != self._closed:
            self._closed, self._gripped_s = closed, self._clock.now() + _GRIP_S

    def start_move(self, tip_m: Vector, speed_m_s: float) -> None:
        now_s = self._clock.now()
        self._start_m, self._end_m = self.tip_at(now_s), tip_m.copy()
        self._start_s = now_s
        self._end_s = now_s + float(np.linalg.norm(self._end_m - self._start_m)) / speed_m_s

    def stop(self) -> None:
        self._end_m = self.tip_at(self._clock.now())
        self._end_s = self._clock.now()
