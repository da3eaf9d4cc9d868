"""The only way to move an arm."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Self, cast

import numpy as np

from hardware.errors import MotionRefused, RigFault, SceneRefused
from hardware.kinematics import Joints, Kinematics
from hardware.protocols import Arm, ArmState, Clock, PosingArm, VettingArm
from hardware.scene import Scene
from hardware.settings import Points
from hardware.sweep import VIOLATIONS, Limits, Move, Sweep, kind_of, legs_of
from hardware.transforms import Vector, unit
from hardware.turns import check_turn, require_posture

# Told the leg and the arm's state at every poll; the last call of a leg has `moving` false.
Watcher = Callable[[str, ArmState], object]

_POLL_S = 0.02
_MAX_STATE_AGE_S = 0.5
_OFF_PATH_M = 0.005
_ARRIVED_M = 0.001
_GRIP_S = 5.0
_OFF_TURN_RAD = 0.02
_ARRIVED_RAD = 0.002
_TURN_PIECE_M = 0.1  # All that a killed process leaves running.


class Guard:
    """Checks a whole move, then runs it leg by leg. Any error stops the arm for good, as does leaving."""

    def __init__(self, arm: Arm, clock: Clock, kinematics: Kinematics, limits: Limits) -> None:
        self._arm, self._clock, self._kinematics, self._limits = arm, clock, kinematics, limits
        self._stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._stopped = True
        self._arm.stop()

    def state(self) -> ArmState:
        """The arm's state, known to be finite and recent."""
        state = self._arm.state()
        if not (np.isfinite(state.tip_m).all() and np.isfinite(state.joints_rad).all()):
            raise RigFault("the arm reported a pose that is not finite")
        if not (age_s := self._clock.now() - state.time_s) <= _MAX_STATE_AGE_S:
            raise RigFault(f"the arm has not reported for {age_s:.1f} s")
        return state

    def sweep(self, scene: Scene) -> Sweep:
        """The limits on the next move, for planners to ask in batches."""
        if not abs(age_s := self._clock.now() - scene.time_s) <= self._limits.max_scene_age_s:
            raise SceneRefused(
                f"the scene's picture is {age_s:.1f} s old; the limit is {self._limits.max_scene_age_s} s"
            )
        if not np.isfinite(scene.heights_m).all():
            raise SceneRefused("the picture of the scene has heights that are not finite")
        if len(scene.unexplained_m):
            x_mm, y_mm, _ = 1000 * np.median(scene.unexplained_m, axis=0)
            raise SceneRefused(
                f"something that is neither the object nor the arm is near x = {x_mm:.0f} mm, "
                f"y = {y_mm:.0f} mm; remove it, or put a keep_out box around it"
            )
        tip_m = self.state().tip_m
        if self._limits.fence.contains(tip_m, _ARRIVED_M):  # A real arm ends a hair from where it was sent.
            tip_m = np.clip(tip_m, *self._limits.fence.corners)
        return Sweep(self._limits, self._kinematics, scene, tip_m)

    def execute(self, move: Move, speed_m_s: float, scene: Scene, watch: Watcher | None = None) -> None:
        """Rise, cross, descend to the move's start, follow it to its end at `speed_m_s`, and rise again."""
        self._require_ready(speed_m_s)
        sweep = self.sweep(scene)
        if violation := sweep.violations(move[None])[0]:
            raise MotionRefused(f"the move from {move[0]} to {move[-1]} {VIOLATIONS[violation]}")
        path, legs = sweep.waypoints(move[None])[0], legs_of(move)
        speeds = [speed_m_s if leg in ("carry", "stroke") else self._limits.travel_speed_m_s for leg in legs]
        with self._moving():
            grasps = kind_of(self._kinematics.tool) == "grasp"
            if grasps and self.state().grasping:
                raise RigFault("the gripper is closed and may hold something; open it first")
            self._vet(path, speeds)
            for leg, start, end, speed in zip(legs, path[:-1], path[1:], speeds, strict=True):
                self._run_leg(leg, start, end, speed, watch)
                if grasps and leg in ("descend", "stroke"):
                    self._grip("grasp" if leg == "descend" else "release", watch)

    def step(
        self, tip_m: Vector, speed_m_s: float, scene: Scene, in_stroke: bool, watch: Watcher | None = None
    ) -> None:
        """One straight motion from where the tool is. Only one `in_stroke` may move the object."""
        self._require_ready(speed_m_s)
        state = self.state()
        if violation := self.sweep(scene).step_violation(tip_m, in_stroke, state.grasping):
            raise MotionRefused(f"that step {VIOLATIONS[violation]}")
        self._vet(np.array([state.tip_m, tip_m]), [speed_m_s])
        with self._moving():
            self._run_leg("step", state.tip_m, tip_m, speed_m_s, watch)

    def grip(self, closed: bool, watch: Watcher | None = None) -> None:
        """Close or open the fingers where they are."""
        with self._moving():
            self._grip("grasp" if closed else "release", watch)

    def turn(self, joints_rad: Joints, speed_m_s: float, carried_m: Points) -> None:
        """Turn a `PosingArm` over a bare table. `carried_m` is its load, in the flange's frame."""
        self._require_ready(speed_m_s)
        start_rad = self.state().joints_rad
        seconds = check_turn(self._limits, self._kinematics, start_rad, joints_rad, carried_m, speed_m_s)
        if np.abs(joints_rad - start_rad).max() < _ARRIVED_RAD:
            return
        pieces = math.ceil(seconds * speed_m_s / _TURN_PIECE_M)
        with self._moving():
            for start, end in pairwise(np.linspace(start_rad, joints_rad, pieces + 1)):
                self._run_turn(start, end, seconds / pieces)

    def _require_ready(self, speed_m_s: float | None = None) -> None:
        if self._stopped:
            raise RigFault("the arm was stopped; nothing more is sent to it")
        if speed_m_s is not None and not 0 < speed_m_s <= self._limits.max_speed_m_s:
            raise MotionRefused(
                f"a speed of {speed_m_s} m/s is outside 0 to {self._limits.max_speed_m_s} m/s"
            )

    @contextmanager
    def _moving(self) -> Iterator[None]:
        self._require_ready()
        try:
            if self.state().moving:
                raise RigFault("the arm is moving without a command")
            yield
        except BaseException:
            self.stop()
            raise

    def _vet(self, path_m: Points, speeds_m_s: Sequence[float]) -> None:
        if isinstance(self._arm, VettingArm):
            self._arm.vet(path_m, speeds_m_s)

    def _grip(self, leg: str, watch: Watcher | None) -> None:
        closed, began_s = leg == "grasp", self._clock.now()
        self._arm.start_grip(closed)
        while self._clock.now() - began_s < _GRIP_S:
            self._clock.sleep(_POLL_S)
            state = self.state()
            done = not state.moving and state.grasping == closed
            if watch and (done or state.moving):
                watch(leg, state)
            if done:
                return
        raise RigFault(f"the {leg} did not finish within {_GRIP_S:.0f} s")

    def _run_turn(self, start_rad: Joints, end_rad: Joints, seconds: float) -> None:
        turn_rad, began_s = end_rad - start_rad, self._clock.now()
        cast(PosingArm, self._arm).start_turn(end_rad, np.abs(turn_rad).max() / seconds)
        while self._clock.now() - began_s < 1.5 * seconds + 2.0:
            self._clock.sleep(_POLL_S)
            state = self.state()
            done = np.clip((state.joints_rad - start_rad) @ turn_rad / (turn_rad @ turn_rad), 0, 1)
            if np.abs(state.joints_rad - start_rad - done * turn_rad).max() > _OFF_TURN_RAD:
                raise RigFault("the joints left their path")
            if not state.moving and np.abs(state.joints_rad - end_rad).max() < _ARRIVED_RAD:
                return
        raise RigFault("the arm did not reach its pose in time")

    def _run_leg(self, leg: str, start: Vector, end: Vector, speed_m_s: float, watch: Watcher | None) -> None:
        length_m = float(np.linalg.norm(end - start))
        direction, began_s = unit(end - start), self._clock.now()
        allowed_s = 1.5 * length_m / speed_m_s + 2.0
        self._arm.start_move(end, speed_m_s)
        while True:
            self._clock.sleep(_POLL_S)
            state = self.state()
            done_m, elapsed_s = (state.tip_m - start) @ direction, self._clock.now() - began_s
            off_m = np.linalg.norm(state.tip_m - start - np.clip(done_m, 0, length_m) * direction)
            if off_m > _OFF_PATH_M:
                raise RigFault(f"the tool left its path by {1000 * off_m:.0f} mm during the {leg}")
            if done_m > self._limits.max_speed_m_s * elapsed_s + _OFF_PATH_M:
                raise RigFault(f"the tool ran faster than the speed limit during the {leg}")
            require_posture(self._kinematics, state.joints_rad)
            arrived = not state.moving and np.linalg.norm(state.tip_m - end) <= _ARRIVED_M
            if watch and (arrived or state.moving):
                watch(leg, state)
            if arrived:
                return
            if elapsed_s > allowed_s:
                raise RigFault(f"the {leg} did not finish within {allowed_s:.1f} s")
