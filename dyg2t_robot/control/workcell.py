"""Looking and moving: the two things that `collect` and `plan` do with a rig."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Self

import numpy as np
import torch

from dyg2t_robot.console import say
from dyg2t_robot.control.capture import Cameras
from dyg2t_robot.control.interrupts import defer_interrupt
from dyg2t_robot.control.progress import MoveProgress, format_progress
from dyg2t_robot.control.rig import Rig
from dyg2t_robot.episodes.film import Film, StoredFilm
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.errors import BadInput, ObjectLost
from dyg2t_robot.perception.scene import picture
from dyg2t_robot.perception.text_segmentation import Prompter
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.shape import Shape
from dyg2t_robot.tracking.tracker import Observation, Tracker
from hardware.arm_log import ArmLog
from hardware.errors import MotionRefused, RigFault, SceneRefused
from hardware.guard import Guard
from hardware.protocols import ArmState, Frame
from hardware.scene import Scene
from hardware.sweep import Move, Sweep

# Told the arm's state before a move and at each poll of the guard. It stops the arm by raising.
Witness = Callable[[ArmState], None]

_LOOK_AGAIN_S = 0.2
_LOOKS_BEFORE_LOST = 3
_MOVED_M = 0.005
_TRIES = 5
_NEXT_FRAME_S = 0.06
_FALLING_S = 0.09  # Between frames while the fingers open: what they drop moves with no travel of the tool.


class Workcell:
    """Owns the guard and the tracker. Leaving it stops the arm."""

    def __init__(
        self,
        rig: Rig,
        settings: Settings,
        prompter: Prompter | None = None,
        device: torch.device | None = None,
        on_capture: Callable[[float], None] | None = None,
    ) -> None:
        if not settings.masks.use_depth or settings.gaussians.drive == "free":
            raise BadInput("a moving arm needs depth and control nodes; this --config suits `track` only")
        if rig.calibration.tool != settings.rig.tool:
            raise BadInput(
                f"the rig is calibrated for the tool {rig.calibration.tool}, not {settings.rig.tool}"
            )
        self._rig, self._settings, self._on_capture = rig, settings, on_capture
        self.calibration, self.rig_name = rig.calibration, rig.name
        self._guard = Guard(rig.arm, rig.clock, rig.calibration.kinematics(), settings.rig)
        self._tracker = Tracker(rig.calibration, settings, True, prompter, device)
        self._cameras, self._arm_log = Cameras(rig.cameras, rig.clock), ArmLog()
        self._film: Film | None = None
        self._unread: list[Observation] = []
        # Tracking waits until the arm is still, so that it never delays the guard.
        self._untracked: list[Snapshot] = []
        self._progress: MoveProgress | None = None  # of the move that is running
        self._view: tuple[Shape, Scene] | None = None
        self._moves, self._captured_at_m = 0, np.zeros(3)
        self._stroke = -1  # the move that a look belongs to

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._guard.stop()

    def look(self) -> Shape:
        """The object at rest. A picture that was just taken is used again."""
        return self._fresh_view()[0]

    def describe_miscalibration(self) -> str:
        return self._tracker.describe_miscalibration()

    def begin_episode(self) -> dict[str, np.ndarray]:
        """Number the moves from 0 again, and start with a new picture. Returns the tracker's memory."""
        self._moves, self._view = 0, None
        self._track_pending_frames()
        return self._tracker.memory()

    @contextmanager
    def filming(self, episode: Path) -> Iterator[None]:
        """Meanwhile, keep every frame that streaming cameras take while the tool is down."""
        if not (self._cameras.streaming and self._settings.record.film and self._settings.record.images):
            yield
            return
        try:
            with Film(episode, self._cameras.streaming) as self._film:
                yield
        finally:
            self._film = None
        film = StoredFilm(episode)
        counts = (f"{name} {kept} ({film.dropped()[name]} dropped)" for name, kept in film.kept().items())
        say(f"{episode.name}: frames filmed: {', '.join(counts)}")

    def sweep(self) -> Sweep:
        """The guard's limits on the next move."""
        return self._guard.sweep(self._fresh_view()[1])

    def move_chosen(self, choose: Callable[[Shape, Sweep], Move], witness: Witness | None = None) -> Move:
        """Look, choose, look again if choosing took a while, and move. A changed scene gets a new choice.

        A `witness` is a person, who may have taken long whatever the rig's clock says.
        """
        for _ in range(_TRIES):
            shape, scene = self._fresh_view()
            move = choose(shape, self._guard.sweep(scene))
            now, scene = self._look(settled=True) if witness else self._fresh_view()
            moved_m = np.percentile(np.linalg.norm(now.nodes_m - shape.nodes_m, axis=1), 95)
            if moved_m < _MOVED_M and self._guard.sweep(scene).feasible(move[None])[0]:
                self._move(move, scene, witness or (lambda _: None))
                return move
        raise SceneRefused(f"the scene changed while each of {_TRIES} moves was being chosen")

    def _move(self, move: Move, scene: Scene, witness: Witness) -> None:
        snapshots, progress = self._untracked, MoveProgress(move, self._guard.state())
        at_rest = ("grasp", "release") if self._settings.move_kind == "grasp" else ("descend", "stroke")

        def watch(leg: str, state: ArmState) -> None:
            progress.update(leg, state)
            witness(state)
            if self._film and leg == "descend" and not state.moving:
                self._film.roll(self._moves)
            # While the arm moves, a frame is taken only if that needs no waiting.
            ready = self._watch(leg, state) or not state.moving
            if leg in at_rest and not state.moving:
                snapshots.append(self._capture_at_rest(self._moves))
            elif ready and leg in ("carry", "stroke"):
                travel_m = np.linalg.norm(state.tip_m - self._captured_at_m)
                last = leg == "stroke" and not state.moving
                if travel_m > self._settings.record.frame_spacing_m - 1e-6 or (last and travel_m > 1e-3):
                    snapshots.append(self._capture(self._moves))
            elif ready and leg == "release" and state.time_s - snapshots[-1].time_s > _FALLING_S:
                snapshots.append(self._capture(self._moves))
            if not state.moving:  # A frame at rest takes a while, and the next leg follows at once.
                witness(state)

        self._view = None
        witness(progress.state)
        self._progress = progress
        try:
            self._guard.execute(move, self._settings.stroke.speed_m_s, scene, watch)
        except MotionRefused:
            self._progress = progress if progress.was_polled else None
            raise
        self._cut_film()
        self._moves, self._progress = self._moves + 1, None

    @contextmanager
    def record_partial_move(self, store: Callable[[MoveProgress], None]) -> Iterator[None]:
        """If an exception ends a move early: stop the arm, capture a last frame, call `store`, re-raise."""
        try:
            yield
        except BaseException as error:
            if (progress := self._take_progress()) is not None:
                self._guard.stop()
                with defer_interrupt():
                    # Storing takes seconds, and the error may ask for the emergency stop.
                    with suppress(OSError):  # After SIGHUP there is no terminal.
                        say(f"Ending the move: {str(error) or 'interrupted'}.")
                    self._capture_after_stop(progress)
                    try:
                        if progress.may_have_moved:
                            store(progress)
                            say(f"The move {format_progress(progress.describe())}.")
                    except OSError as write_error:  # It must not replace the error that stopped the arm.
                        say(f"Cannot store the partial move: {write_error}")
            raise

    def _take_progress(self) -> MoveProgress | None:
        progress, self._progress = self._progress, None
        return progress

    def _capture_after_stop(self, progress: MoveProgress) -> None:
        """The arm or a camera may have failed, and a stopped xArm reports no further state."""
        self._cut_film()
        self._view, stopped_s = None, self._rig.clock.now()
        with suppress(RigFault, KeyboardInterrupt):
            self._rig.clock.sleep(self._settings.record.settle_s)
            progress.set_final_state(self._guard.state())
        with suppress(RigFault):
            frames = self._read_frames(stopped_s)
            time_s = median(frame.time_s for frame in frames.values())
            state = replace(progress.state, time_s=time_s, moving=False)
            self._untracked.append(Snapshot(state, frames, self._stroke))
            progress.has_final_frame = True

    def take_observations(self) -> list[Observation]:
        """All that was seen since the last call."""
        self._track_pending_frames()
        observations, self._unread = self._unread, []
        return observations

    def _track_pending_frames(self) -> None:
        while self._untracked:
            observation = self._tracker.update(self._untracked.pop(0))
            # Only a frame at rest becomes a scene, and the depth views would triple a move's memory.
            self._unread.append(replace(observation, foreground=replace(observation.foreground, views={})))

    def _watch(self, leg: str, state: ArmState) -> bool:
        """At each poll of the guard. Raises if a camera or the disk failed; else tells if new frames wait."""
        self._arm_log.add(state)
        if self._film:
            self._film.note(state)
        return self._cameras.ready()

    def _cut_film(self) -> None:
        if self._film:
            self._film.cut()

    def _fresh_view(self, max_age_s: float = _LOOK_AGAIN_S) -> tuple[Shape, Scene]:
        if self._view and self._rig.clock.now() - self._view[1].time_s < max_age_s:
            return self._view
        return self._look(settled=True)

    def _look(self, settled: bool) -> tuple[Shape, Scene]:
        self._view = None
        self._track_pending_frames()
        for _ in range(_LOOKS_BEFORE_LOST):
            seen = self._tracker.update(self._capture_at_rest(self._stroke, settled))
            self._unread.append(seen)
            if seen.found and not seen.failure and seen.estimate and seen.estimate.shape:
                time_s = min(frame.time_s for frame in seen.snapshot.frames.values())
                object_m = seen.estimate.points_m
                obstacles_m = self._tracker.compute_obstacles(seen.foreground, object_m)
                scene = picture(time_s, obstacles_m, object_m, self._tracker.clutter, self._settings.rig)
                self._view = seen.estimate.shape, scene
                # A prompt or the first fit takes seconds, after which the picture is too old to move by.
                if self._rig.clock.now() - time_s < self._settings.rig.max_scene_age_s / 2:
                    break
        if self._view is None:
            raise ObjectLost(self._tracker.missing())
        self.last_shape = self._view[0]
        return self._view

    def _capture_at_rest(self, move: int, settled: bool = True) -> Snapshot:
        self._arm_log.add(state := self._guard.state())
        self._rig.clock.sleep(self._settings.record.settle_s if settled else _NEXT_FRAME_S)
        return self._capture(move, state.time_s)

    def _read_frames(self, after_s: float) -> dict[str, Frame]:
        frames = self._cameras.frames(after_s)
        for name, frame in frames.items():
            camera = self.calibration.cameras[name]
            if not frame.depth.shape == frame.rgb.shape[:2] == (camera.height, camera.width):
                raise RigFault(
                    f"camera {name}: its images are not {camera.width}×{camera.height}, as calibrated"
                )
        return frames

    def _capture(self, move: int, after_s: float = -np.inf) -> Snapshot:
        frames = self._read_frames(after_s)
        self._arm_log.add(now := self._guard.state())
        state = self._arm_log.at(median(frame.time_s for frame in frames.values()))
        self._captured_at_m = now.tip_m
        if self._on_capture:
            self._on_capture(state.time_s)
        return Snapshot(state, frames, move)
