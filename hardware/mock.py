"""Scripted faults around any arm or camera, and a log of what reached the arm."""

from dataclasses import replace
from typing import Literal

import numpy as np

from hardware.errors import RigFault
from hardware.protocols import Arm, ArmState, Camera, Frame
from hardware.transforms import Vector

ArmFault = Literal["reject", "collision", "stall", "silent", "not_finite", "veer", "overspeed", "interrupt"]
CameraFault = Literal["unplugged", "frozen", "blind"]


class ManualClock:
    """Time that passes only by sleeping."""

    def __init__(self) -> None:
        self._now_s = 0.0

    def now(self) -> float:
        return self._now_s

    def sleep(self, seconds: float) -> None:
        self._now_s += seconds


class ScriptedArm:
    """Behaves as `arm` until motion number `at_motion` (from 0), then shows `fault`."""

    def __init__(self, arm: Arm, fault: ArmFault | None = None, at_motion: int = 0) -> None:
        self._arm, self._fault, self._at_motion = arm, fault, at_motion
        self._last = arm.state()
        self.motions: list[tuple[Vector, float]] = []
        self.grips: list[bool] = []
        self.stopped = False

    def _shows(self, fault: ArmFault) -> bool:
        return self._fault == fault and len(self.motions) > self._at_motion

    def state(self) -> ArmState:
        if self._shows("collision"):
            raise RigFault("the arm's controller reports a collision")
        if self._shows("interrupt"):
            raise KeyboardInterrupt
        if not self._shows("silent"):
            self._last = self._arm.state()
        return replace(self._last, tip_m=np.full(3, np.nan)) if self._shows("not_finite") else self._last

    def start_move(self, tip_m: Vector, speed_m_s: float) -> None:
        self.motions.append((tip_m.copy(), speed_m_s))
        self.stopped = False
        if self._shows("reject"):
            raise RigFault("the arm's controller rejected the motion")
        if not self._shows("stall"):
            veer_m = np.array([0.02, 0.02, 0.02]) * self._shows("veer")
            self._arm.start_move(tip_m + veer_m, speed_m_s * (20 if self._shows("overspeed") else 1))

    def start_grip(self, closed: bool) -> None:
        self.grips.append(closed)
        if not self._shows("stall"):
            self._arm.start_grip(closed)

    def stop(self) -> None:
        self.stopped = True
        self._arm.stop()


class ScriptedCamera:
    """Behaves as `camera` for `good_reads` frames (at least one), then shows `fault`."""

    def __init__(self, camera: Camera, fault: CameraFault, good_reads: int) -> None:
        self._camera, self._fault, self._good_reads = camera, fault, good_reads
        self._last: Frame | None = None

    def read(self, timeout_s: float) -> Frame:
        self._good_reads -= 1
        if self._good_reads >= 0 or self._last is None:
            self._last = self._camera.read(timeout_s)
        elif self._fault == "unplugged":
            raise RigFault(f"no frame within {timeout_s} s")
        elif self._fault == "blind":
            return replace(self._camera.read(timeout_s), depth=np.zeros_like(self._last.depth))
        return self._last
