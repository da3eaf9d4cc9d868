"""`plan --view`: shows a run as it goes, asks before each move, and stops the arm on request."""

import math
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from calibration.record import Calibration
from dyg2t_robot.console import say
from dyg2t_robot.control.policy import Decision
from dyg2t_robot.control.run import Run
from dyg2t_robot.control.supervisor import Stopped
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.gaussians.model import Gaussians
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.shape import Shape
from dyg2t_robot.tracking.tracker import Observation
from dyg2t_robot.viewer.consent import Consent
from dyg2t_robot.viewer.moments import Choice, Moment, Sight, Splats, Timeline, Tracked
from dyg2t_robot.viewer.page import Page
from dyg2t_robot.viewer.runs import describe, describe_partial_move, ending
from hardware.protocols import ArmState

_REDRAW_S = 0.1  # A page that drew every poll would be slow to pass on Stop.


@contextmanager
def supervising(
    run: Run, settings: Settings, model: Model, out: Path, port: int, simulated: bool
) -> Iterator["Live"]:
    timeline = Timeline(str(out), settings, [lambda: Moment("Before the first look")])
    with Page({str(out): lambda: timeline}, port) as page:
        page.use(model)
        live = Live(page, run, settings, simulated)
        say(f"Open {page.address} to approve each move.")
        try:
            yield live
        finally:
            live.end()
    say(f"To see it again: dyg2t-robot view {shlex.quote(str(out))}")


class Live:
    """The loop's `Supervisor`. It hands all drawing to the page's worker."""

    def __init__(self, page: Page, run: Run, settings: Settings, simulated: bool) -> None:
        self._page, self._run, self._settings, self._simulated = page, run, settings, simulated
        self._timeline = page.timeline
        self._consent = Consent(page.server, page.worker)
        self._last = Moment("")
        self._approved: Choice | None = None
        self._approved_index, self._drawn_at_s = -1, -math.inf
        self._ahead_s: float | None = None  # of the wall's clock, against the rig's

    def see(self, seen: Observation, calibration: Calibration) -> None:
        self._page.dragging.paused = False
        if self._timeline.calibration is None:
            self._change(calibration=calibration)
        arm, estimate = seen.snapshot.arm, seen.estimate
        shape, gaussians = (estimate.shape, estimate.gaussians) if estimate and seen.found else (None, None)
        self._last = Moment(
            "Observed" if shape else "The object is not found",
            self._tracked(shape) if shape else None,
            skeleton_m=calibration.kinematics().skeleton(arm.joints_rad) if arm else None,
            sight=Sight.of(seen.snapshot, calibration, self._settings.rig.fence),
            splats=None if gaussians is None else _splats(gaussians),
            choice=self._approved,
        )
        self._page.add(self._last)

    def approve(self, shape: Shape, decision: Decision) -> None:
        run, tracked = self._run, self._tracked(shape)
        assert run.goal is not None
        if not run.decisions:
            self._change(goal_m=run.goal.surface_m, obstacles_m=run.obstacles_m)
        self._show_outcome()
        if self._approved_index == len(run.decisions):
            self._consent.tell("The scene had changed, so the move that you approved was not made.")
        index, predicted_m = len(run.decisions), decision.predicted.surface(len(tracked.points_m))
        before_mm, predicted_mm = (1000 * run.goal.distance_m(each) for each in (shape, decision.predicted))
        note = describe(index, before_mm, predicted_mm, None)
        choice = Choice(
            decision.move, note, tracked, predicted_m, None, decision.candidates, decision.costs_m
        )
        self._page.add(proposal := replace(self._last, note="Proposed", tracked=tracked, choice=choice))
        self._approved = None
        label = f"Approve move {index + 1}" + (" (nothing moves)" if run.predicted_only else "")
        self._consent.wait(label, lambda: self._page.drawn is proposal)
        self._approved, self._approved_index, self._ahead_s = choice, index, None
        # Drags and the model's answers would compete with the guard for the processor.
        self._page.dragging.paused = not run.predicted_only

    def watch(self, state: ArmState) -> None:
        calibration = self._timeline.calibration
        assert calibration is not None
        if not state.moving or state.time_s - self._drawn_at_s > _REDRAW_S:
            self._drawn_at_s = state.time_s
            self._page.worker.post(self._page.stage.arm, calibration.kinematics().skeleton(state.joints_rad))
        if self._ahead_s is None:
            self._ahead_s = time.monotonic() - state.time_s
        # A simulated move would be over before anyone could see it, or stop it.
        early_s = state.time_s + self._ahead_s - time.monotonic() if self._simulated else 0.0
        self._consent.go_on(after_s=early_s)
        if not self._page.server.heartbeat.has_live_page():  # Nobody could press Stop.
            raise Stopped("the last viewer page was closed or stopped answering")

    def end(self) -> None:
        self._show_outcome()
        if self._approved and (partial_move := self._run.partial_move):
            choice = Choice(self._approved.move, describe_partial_move(self._approved_index, partial_move))
            self._page.add(replace(self._last, choice=choice))
        self._consent.end(ending(self._run.status, self._run.reason))

    def _show_outcome(self) -> None:
        """The last move's prediction, against what followed it."""
        run, index = self._run, len(self._run.decisions) - 1
        if self._approved is None or index != self._approved_index or len(run.shapes) != index + 2:
            return
        tracked, observed = self._tracked(run.shapes[-1]), not run.predicted_only
        before_mm, after_mm = run.chamfer_mm[-2:]
        note = describe(index, before_mm, run.predicted_chamfer_mm[index], after_mm if observed else None)
        choice = replace(self._approved, note=note, observed_m=tracked.points_m if observed else None)
        self._page.add(replace(self._last, note="After the move", tracked=tracked, choice=choice))
        self._consent.tell(note)

    def _change(self, **parts: Any) -> None:
        self._timeline = replace(self._timeline, **parts)
        self._page.worker.post(self._page.change, self._timeline)

    def _tracked(self, shape: Shape) -> Tracked:
        count = self._settings.track.points
        return Tracked(shape.surface(count), shape.at_rest.surface(count))


def _splats(gaussians: Gaussians) -> Splats:
    means_m, *looks = (
        tensor.detach().cpu().numpy().copy()
        for tensor in (gaussians.means_m, gaussians.scales_m, gaussians.opacities, gaussians.colours)
    )
    return Splats(means_m, gaussians.wxyz(), *looks)
