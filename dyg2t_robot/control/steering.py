"""A workcell that is moved step by step."""

from collections.abc import Callable

import numpy as np

from dyg2t_robot.control.progress import MoveProgress
from dyg2t_robot.control.workcell import Workcell
from hardware.errors import MotionRefused
from hardware.protocols import ArmState
from hardware.scene import Scene
from hardware.transforms import Vector


class SteeredWorkcell(Workcell):
    """Between strokes only the last look is kept; `on_forget` is told the time of each that is not."""

    on_forget: Callable[[float], None] | None = None
    _visited_m: tuple[Vector, ...] = ()  # where each step of the current stroke began

    def arm_state(self) -> ArmState:
        return self._guard.state()

    def begin_stroke(self) -> None:
        self._stroke, self._view = self._moves, None
        self.look()

    def end_stroke(self, kept: bool) -> None:
        """One in which the tool went nowhere is no move."""
        if not kept:
            self._forget(0)
        self._moves, self._stroke, self._view = self._moves + kept, -1, None
        self._visited_m = ()
        self._cut_film()

    def step(self, tip_m: Vector, may_touch: bool) -> None:
        in_stroke = self._stroke >= 0
        scene = self._scene_for_step()
        visited_m, speed_m_s = self._visited_m, self._settings.stroke.speed_m_s
        if in_stroke:
            self._visited_m += (self.arm_state().tip_m,)
        try:
            self._guard.step(tip_m, speed_m_s, scene, in_stroke and may_touch, self._watch)
        except MotionRefused:
            self._visited_m = visited_m
            raise
        if in_stroke:
            self._look(settled=False)

    def grip(self, closed: bool) -> None:
        if closed:  # Fingers must not close while a hand is near.
            self._guard.sweep(self._scene_for_step())
        self._guard.grip(closed, self._watch)
        if not closed:
            self._look(settled=True)

    def _take_progress(self) -> MoveProgress | None:
        visited_m, self._visited_m = self._visited_m, ()
        if not visited_m:
            return None
        return MoveProgress.from_steps(np.array(visited_m), self._arm_log.at(self._rig.clock.now()))

    def _scene_for_step(self) -> Scene:
        scene = self._fresh_view(self._settings.rig.max_scene_age_s / 2)[1]
        if self._stroke < 0:
            self._forget(1)
        elif self._film:
            self._film.roll(self._stroke)
        return scene

    def _forget(self, but_last: int) -> None:
        while len(self._unread) > but_last:
            time_s = self._unread.pop(0).snapshot.time_s
            if self.on_forget:
                self.on_forget(time_s)
