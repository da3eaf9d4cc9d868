"""Keeps the simulator's true state beside a recording, for scoring."""

from pathlib import Path

import numpy as np

from dyg2t_robot.files import write_arrays
from hardware.settings import Points
from hardware.sim.truth import Truth

_POINTS = 2000


class TruthLog:
    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self._times_s: list[float] = []
        self._points_m: list[Points] = []

    def sample(self, time_s: float) -> None:
        self._times_s.append(time_s)
        self._points_m.append(self._truth.surface(_POINTS).astype(np.float32))

    def forget(self, time_s: float) -> None:
        index = self._times_s.index(time_s)
        del self._times_s[index], self._points_m[index]

    def save(self, episode_folder: Path) -> None:
        write_arrays(episode_folder / "truth.npz", times=self._times_s, points=self._points_m)
