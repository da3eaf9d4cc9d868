"""Observe, plan, move, repeat: on a rig, or only in the model's predictions."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from dyg2t_robot.control.interrupts import defer_interrupt
from dyg2t_robot.control.policy import Decision, Policy, Stuck
from dyg2t_robot.control.progress import MoveProgress
from dyg2t_robot.control.run import PartialMove, Run, Shot, Status, how_it_held
from dyg2t_robot.control.supervisor import Stopped, Supervisor
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.episodes.recording import encode_colour
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.errors import ObjectLost
from dyg2t_robot.goals.goal import Goal
from dyg2t_robot.perception.scene import picture
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.rows import track_arrays, track_constants, track_row
from dyg2t_robot.tracking.shape import Shape
from dyg2t_robot.tracking.tracker import Observation
from hardware.errors import RigFault, SceneRefused
from hardware.kinematics import Kinematics
from hardware.settings import Box
from hardware.sweep import Move, Sweep
from hardware.transforms import Vector

# Given each move (its progress, if it ended early), its observations, and the tracker's prior memory.
Keeper = Callable[[Move | MoveProgress, list[Observation], dict[str, np.ndarray]], None]

_PROGRESS_MM = 0.2


def sweep_over(
    shape: Shape, settings: Settings, below_m: Vector | None = None, clutter: tuple[Box, ...] = ()
) -> Sweep:
    """The limits in an imagined scene, with the tool above `below_m` or the middle of the workspace."""
    rig, surface_m = settings.rig, shape.surface(settings.track.points)
    tip_m = np.append(
        (rig.workspace.corners.mean(0) if below_m is None else below_m)[:2], rig.travel_height_m
    )
    return Sweep(
        rig, Kinematics(rig.mount, rig.tool), picture(0.0, surface_m, surface_m, clutter, rig), tip_m
    )


class Loop:
    """Fills in a `Run`. Its generators yield at each new shape, and set the status as they end."""

    def __init__(
        self,
        run: Run,
        policy: Policy,
        settings: Settings,
        make_goal: Callable[[Shape], Goal],
        supervisor: Supervisor | None = None,
    ) -> None:
        self._run, self._policy, self._settings, self._make_goal = run, policy, settings, make_goal
        self._supervisor = supervisor
        self._decided: tuple[Decision, float] | None = None
        self._workcell: Workcell | None = None

    def act(self, workcell: Workcell, keep: Keeper | None = None) -> Iterator[None]:
        def choose(seen: list[Observation], shape: Shape, sweep: Sweep) -> Move:
            seen += self._film(workcell)  # A changed scene was looked at again.
            return self._choose(shape, sweep)

        def store_partial_move(
            seen: list[Observation], memory: dict[str, np.ndarray], progress: MoveProgress
        ) -> None:
            assert self._decided is not None
            # Set before tracking, which a second interrupt can end.
            self._run.partial = PartialMove(*self._decided, progress)
            seen += self._film(workcell)
            last = seen[-1]
            if last.found and last.estimate and progress.has_final_frame:
                self._run.partial = replace(self._run.partial, shape=last.estimate.shape)
            if keep:
                keep(progress, seen, memory)

        def moves() -> Iterator[Shape]:
            while True:
                memory, seen = workcell.begin_episode(), list[Observation]()
                try:
                    shape = workcell.look()
                finally:
                    seen += self._film(workcell)
                if not self._run.shapes:
                    self._run.obstacles_m = workcell.sweep().boxes_m
                yield shape
                witness = self._supervisor.watch if self._supervisor else None
                with workcell.record_partial_move(partial(store_partial_move, seen, memory)):
                    move = workcell.move_chosen(partial(choose, seen), witness)
                with defer_interrupt():
                    self._commit()
                    seen += self._film(workcell)
                    self._run.grasps.append(how_it_held(seen))
                    if keep:
                        keep(move, seen, memory)
                if rows := [track_row(each) for each in seen if each.estimate]:
                    arrays = track_arrays(rows, track_constants(workcell.calibration, self._settings))
                    self._policy.learn(Tracks.of(arrays, f"move {len(self._run.decisions)}"))

        self._workcell = workcell
        return self._until_done(moves())

    def rehearse(self, workcell: Workcell) -> Iterator[None]:
        """Look once, then only predict."""

        def moves() -> Iterator[Shape]:
            shape, sweep = workcell.look(), workcell.sweep()
            self._film(workcell)
            yield from self._imagined(shape, sweep)

        self._workcell = workcell
        return self._until_done(moves())

    def imagine(self, shape: Shape) -> Iterator[None]:
        """Predict from a given shape."""
        return self._until_done(self._imagined(shape, sweep_over(shape, self._settings)))

    def _imagined(self, shape: Shape, sweep: Sweep) -> Iterator[Shape]:
        self._run.predicted_only, self._run.obstacles_m = True, sweep.boxes_m
        while True:
            yield shape
            start_m, *_, end_m = self._choose(shape, sweep)
            self._run.shots.append(Shot(shape, start_m, len(self._run.decisions)))
            shape = self._commit().predicted
            self._run.shots.append(Shot(shape, end_m, len(self._run.decisions)))
            sweep = sweep_over(shape, self._settings, end_m, sweep.clutter)

    def _until_done(self, shapes: Iterator[Shape]) -> Iterator[None]:
        run = self._run
        try:
            for shape in shapes:
                if run.goal is None:
                    run.goal = self._make_goal(shape)
                    run.goal.require_clear_of(run.obstacles_m)
                run.shapes.append(shape)
                run.chamfer_mm.append(1000 * run.goal.distance_m(shape))
                run.misplacement_mm.append(1000 * run.goal.misplacement_m(shape))
                yield
                if ending := self._ending():
                    self._end(*ending)
                    return
        except Stuck as error:
            self._end("stuck", str(error))
        except ObjectLost as error:
            self._end("lost", str(error))
        except Stopped as error:
            run.status, run.reason = "interrupted", str(error)
        except RigFault as error:
            self._end(
                "fault",
                str(error) + (self._describe_miscalibration() if isinstance(error, SceneRefused) else ""),
            )
            raise

    def _ending(self) -> tuple[Status, str] | None:
        plan, run = self._settings.plan, self._run
        errors_mm = np.add(run.chamfer_mm, run.misplacement_mm).tolist()
        # With no ways to lie on the goal, the places are only a guess.
        in_place = (
            not (plan.pose_tolerance_m and run.goal and run.goal.ways)
            or run.misplacement_mm[-1] <= 1000 * plan.pose_tolerance_m
        )
        if run.chamfer_mm[-1] <= 1000 * plan.tolerance_m and in_place:
            return "reached", f"the shape is within {1000 * plan.tolerance_m:g} mm of the target"
        if len(self._run.decisions) >= plan.max_moves:
            return "out_of_moves", f"all {plan.max_moves} moves are used"
        earlier_mm, lately_mm = errors_mm[: -plan.patience], errors_mm[-plan.patience :]
        if earlier_mm and min(lately_mm) > min(earlier_mm) - _PROGRESS_MM:
            return "stuck", f"the last {plan.patience} moves brought the object no closer"
        return None

    def _end(self, status: Status, reason: str) -> None:
        if self._run.predicted_only and (self._run.decisions or status == "reached"):
            status, reason = "planned", f"nothing moved; as predicted, {reason}"
        if status in ("stuck", "lost", "out_of_moves"):
            reason += self._describe_miscalibration()
        self._run.status, self._run.reason = status, reason

    def _describe_miscalibration(self) -> str:
        return self._workcell.describe_miscalibration() if self._workcell else ""

    def _choose(self, shape: Shape, sweep: Sweep) -> Move:
        assert self._run.goal is not None
        began_s = time.perf_counter()
        moves_left = self._settings.plan.max_moves - len(self._run.decisions)
        decision = self._policy.decide(shape, self._run.goal, sweep, moves_left)
        self._decided = decision, time.perf_counter() - began_s
        if self._supervisor:
            self._supervisor.approve(shape, decision)
        return decision.move

    def _commit(self) -> Decision:
        assert self._decided is not None
        self._run.decisions.append(self._decided[0])
        self._run.decision_seconds.append(self._decided[1])
        assert self._run.goal is not None
        self._run.predicted_chamfer_mm.append(1000 * self._run.goal.distance_m(self._decided[0].predicted))
        return self._decided[0]

    def _film(self, workcell: Workcell) -> list[Observation]:
        name, self._run.camera = next(iter(workcell.calibration.cameras.items()))
        move_number = len(self._run.decisions) + bool(self._run.partial)
        for seen in (observations := workcell.take_observations()):
            if self._supervisor:
                self._supervisor.see(seen, workcell.calibration)
            if seen.estimate and seen.estimate.shape and seen.snapshot.arm:
                jpeg = encode_colour(seen.snapshot.frames[name].rgb)
                self._run.shots.append(Shot(seen.estimate.shape, seen.snapshot.arm.tip_m, move_number, jpeg))
        return observations
