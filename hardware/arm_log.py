"""The arm's state at the time of a picture, from the states polled around it."""

from bisect import bisect_right
from collections import deque
from dataclasses import replace

from hardware.protocols import ArmState


class ArmLog:
    def __init__(self, length: int | None = 500) -> None:
        self._states: deque[ArmState] = deque(maxlen=length)

    def add(self, state: ArmState) -> None:
        self._states.append(state)

    def at(self, time_s: float) -> ArmState:
        """Before the first state and after the last, the arm stood still."""
        index = bisect_right(self._states, time_s, key=lambda state: state.time_s)
        earlier, later = self._states[max(index - 1, 0)], self._states[min(index, len(self._states) - 1)]
        if earlier is later:
            return replace(earlier, time_s=time_s)
        share = (time_s - earlier.time_s) / (later.time_s - earlier.time_s)
        joints_rad = earlier.joints_rad + share * (later.joints_rad - earlier.joints_rad)
        tip_m = earlier.tip_m + share * (later.tip_m - earlier.tip_m)
        return ArmState(time_s, joints_rad, tip_m, earlier.moving or later.moving, earlier.grasping)
