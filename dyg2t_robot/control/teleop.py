"""Moves that a person makes at the keyboard, one short step for each press."""

from collections.abc import Callable, Iterator

import numpy as np

from dyg2t_robot.console import say
from dyg2t_robot.control.steering import SteeredWorkcell
from dyg2t_robot.settings import Settings
from hardware.errors import MotionRefused
from hardware.settings import Points
from hardware.sweep import Move
from hardware.transforms import Vector, unit

_WAYS = {"w": (0, 1, 0), "s": (0, -1, 0), "a": (-1, 0, 0), "d": (1, 0, 0), "r": (0, 0, 1), "f": (0, 0, -1)}
_GRIP, QUIT = " ", "q"
_HELP = "w a s d or arrows: as on this map   r f: up, down   {}q: end"
_NEAR_M = 0.001
_LONGEST_M = 0.45  # A longer stroke is stored as several moves, as its frames wait in memory.
_MAP = np.array([49, 19])  # With the lines below it, this fits 80 × 24.


class Teleop:
    """A push lasts while the tip is at its lowest, and a grasp while the fingers are closed."""

    def __init__(self, settings: Settings, keys: Iterator[str], show: Callable[[str], None]) -> None:
        self._settings, self._keys, self._show = settings, keys, show
        self._grasps, self.ended = settings.move_kind == "grasp", False

    def move(self, workcell: SteeredWorkcell) -> Move | None:
        """Follow the keys until one move is whole. None if the person ends without another."""
        path_m, note = list[Vector](), ""
        workcell.look()
        while not self.ended:
            if not path_m and self._engaged(workcell):
                workcell.begin_stroke()
                path_m.append(workcell.arm_state().tip_m)
            self._show(self._screen(workcell))
            key = next(self._keys, QUIT)
            self.ended = key == QUIT
            try:
                if key == _GRIP and self._grasps:
                    workcell.grip(not workcell.arm_state().grasping)
                elif key in _WAYS:
                    self._step(workcell, np.array(_WAYS[key]))
                note = ""
            except MotionRefused as error:
                if note != (note := f"Refused: {error}."):  # A held key is told once.
                    say(note)
            if path_m and self._engaged(workcell):
                path_m.append(workcell.arm_state().tip_m)
            length_m = np.linalg.norm(np.diff(path_m or np.zeros((1, 3)), axis=0), axis=1).sum()
            if path_m and (self.ended or length_m > _LONGEST_M or not self._engaged(workcell)):
                workcell.end_stroke(kept := bool(length_m > _NEAR_M))
                if kept:
                    return _corners(np.array(path_m))
                path_m = []
        return None

    def _engaged(self, workcell: SteeredWorkcell) -> bool:
        state = workcell.arm_state()
        return state.grasping if self._grasps else state.tip_m[2] < self._settings.stroke.height_m + _NEAR_M

    def _step(self, workcell: SteeredWorkcell, way: Vector) -> None:
        tip_m = workcell.arm_state().tip_m + self._settings.record.frame_spacing_m * way
        if tip_m[2] < self._settings.stroke.height_m + _NEAR_M:
            tip_m[2] = self._settings.stroke.height_m
        workcell.step(tip_m, may_touch=self._grasps or way[2] == 0)

    def _screen(self, workcell: SteeredWorkcell) -> str:
        state, (low, high) = workcell.arm_state(), self._settings.rig.fence.corners[:, :2]
        cells = np.full(_MAP[::-1], "·")
        for mark, points_m in (("#", workcell.last_shape.surface(500)), ("@", state.tip_m[None])):
            columns, rows = np.clip((points_m[:, :2] - low) / (high - low) * _MAP, 0, _MAP - 1).astype(int).T
            cells[rows, columns] = mark
        fingers = f", fingers {'closed' if state.grasping else 'open'}" * self._grasps
        status = f"# object   @ tool, {1000 * state.tip_m[2]:.0f} mm high{fingers}   The arm's base is below."
        keys = _HELP.format("space: grip   " * self._grasps)
        return "\n".join([*map("".join, cells[::-1]), status, keys])


def _corners(path_m: Points) -> Move:
    """The path without its pauses and the points along its straight parts."""
    path_m = path_m[np.append(True, np.linalg.norm(np.diff(path_m, axis=0), axis=1) > _NEAR_M)]
    ways = unit(np.diff(path_m, axis=0))
    return path_m[np.r_[True, (ways[:-1] * ways[1:]).sum(1) < 0.99, True]]
