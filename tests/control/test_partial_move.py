import io
import json
import signal
from dataclasses import replace

import numpy as np
import pytest

from dyg2t_robot.collect import collect
from dyg2t_robot.control.interrupts import defer_interrupt
from dyg2t_robot.control.progress import MoveProgress
from dyg2t_robot.control.supervisor import Stopped
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.plan import plan
from dyg2t_robot.tracking.tracker import Tracker
from dyg2t_robot.viewer.sources import Source
from hardware.errors import MotionRefused, RigFault
from hardware.mock import ScriptedArm
from hardware.protocols import ArmState

STROKE_INDEX, MOTIONS_PER_PUSH = 3, 5


class FailingArm(ScriptedArm):
    """Raises `error` once the tip has come `travel_m` along motion `motion_index`."""

    def __init__(self, arm, error, motion_index=STROKE_INDEX, travel_m=0.025, reports_after_stop=True):
        super().__init__(arm)
        self._error, self._motion_index, self._travel_m = error, motion_index, travel_m
        self._reports_after_stop = reports_after_stop

    def state(self):
        state = super().state()
        if self.stopped and not self._reports_after_stop:
            raise RigFault("nothing more is sent to the arm")
        is_running = len(self.motions) == self._motion_index + 1 and not self.stopped
        if is_running and np.linalg.norm(state.tip_m - self.motions[-2][0]) >= self._travel_m:
            raise self._error
        return state


@pytest.fixture
def interrupt_handler():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores SIGINT.
    yield
    signal.signal(signal.SIGINT, previous)


def read_json(path):
    return json.loads(path.read_text())


def read_moments(path):
    return [read() for create in Source(path).timelines().values() for read in create().moments]


def test_plan_stopped_in_stroke_records_partial_move(rig, target, tmp_path, quick_config, monkeypatch):
    arm, output_directory = FailingArm(rig.arm, Stopped("stopped")), tmp_path / "run"
    update, moving_while_tracking = Tracker.update, []

    def record_update(tracker, snapshot):
        moving_while_tracking.append(rig.arm.state().moving)
        return update(tracker, snapshot)

    monkeypatch.setattr(Tracker, "update", record_update)
    run = plan(target, out=output_directory, config=quick_config, devices=replace(rig, arm=arm))
    assert not any(moving_while_tracking)
    move = read_json(output_directory / "result.json")["partial_move"]
    assert run.status == "interrupted"
    assert move == run.partial_move
    assert move["progress"]["leg"] == "stroke"
    assert move["progress"]["tip_m"] == pytest.approx(rig.arm.state().tip_m)
    assert move["progress"]["travel_mm"] == pytest.approx(25.5, abs=0.6)
    assert move["chamfer_mm"] > 0
    assert "error_mm" not in move
    assert "Move 1 ended early in its stroke leg" in (output_directory / "report.html").read_text()
    *frames, last = read_moments(output_directory)
    assert len(frames) >= 4  # before the move, at its start, in the stroke, after the stop
    assert all(frame.sight and frame.tracked for frame in frames)
    assert last.note == "After the stop, as observed"
    assert "Move 1 ended early" in last.choice.note
    with pytest.raises(BadInput, match="no track files"):
        load_tracks(output_directory)


def test_plan_arm_silent_after_fault_records_last_polled_state(rig, target, tmp_path, quick_config):
    arm = FailingArm(rig.arm, RigFault("collision"), MOTIONS_PER_PUSH + 2, reports_after_stop=False)
    with pytest.raises(RigFault, match="collision"):
        plan(target, out=tmp_path / "run", config=quick_config, devices=replace(rig, arm=arm))
    result = read_json(tmp_path / "run" / "result.json")
    progress = result["partial_move"]["progress"]
    assert result["status"] == "fault"
    assert (progress["leg"], progress["travel_mm"]) == ("descend", 0)
    assert progress["tip_m"] == pytest.approx(rig.arm.state().tip_m, abs=0.004)
    assert len(load_tracks(tmp_path / "run")) == len(result["moves"]) == 1
    assert "Move 2 ended early" in read_moments(tmp_path / "run")[-1].choice.note


def test_plan_interrupted_while_tracking_stores_complete_move(
    rig, target, tmp_path, quick_config, monkeypatch, interrupt_handler
):
    update, is_raised = Tracker.update, False

    def interrupt_update(tracker, snapshot):
        nonlocal is_raised
        if snapshot.moving and not is_raised:
            is_raised = True
            signal.raise_signal(signal.SIGINT)
        return update(tracker, snapshot)

    monkeypatch.setattr(Tracker, "update", interrupt_update)
    with pytest.raises(KeyboardInterrupt):
        plan(target, out=tmp_path / "run", config=quick_config, devices=rig)
    assert len(read_json(tmp_path / "run" / "result.json")["moves"]) == 1
    assert Dataset(tmp_path / "run").count_moves() == 1


def test_collect_interrupted_in_stroke_stores_uncounted_partial_move(rig, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        collect(2, tmp_path, devices=replace(rig, arm=FailingArm(rig.arm, KeyboardInterrupt())))
    move = read_json(tmp_path / "episode_0000" / "partial_move" / "move.json")
    assert move["progress"]["travel_mm"] == pytest.approx(25.5, abs=0.6)
    assert len(read_moments(tmp_path)) == len(move["frames"]) >= 4
    assert Dataset(tmp_path).count_moves() == 0


@pytest.mark.parametrize("error_type", [MotionRefused, RigFault])
def test_collect_error_before_first_motion_stores_no_partial_move(rig, tmp_path, error_type):
    class RejectingArm(ScriptedArm):
        def vet(self, path_m, speeds_m_s):
            raise error_type("path check failed")

    with pytest.raises(error_type, match="path check failed"):
        collect(2, tmp_path, devices=replace(rig, arm=RejectingArm(rig.arm)))
    assert not list(tmp_path.glob("*/partial_move"))


def test_teleop_fault_in_stroke_stores_path_so_far(rig, tmp_path, monkeypatch):
    for tip_m in ([0, -0.2, 0.1], [0, -0.2, 0.003]):
        rig.arm.start_move(np.array(tip_m), 10.0)
        rig.clock.sleep(0.1)
    monkeypatch.setattr("sys.stdin", io.StringIO("ddd"))
    arm = FailingArm(rig.arm, RigFault("collision"), motion_index=1, travel_m=0.0045)
    with pytest.raises(RigFault, match="collision"):
        collect(2, tmp_path, teleop=True, devices=replace(rig, arm=arm))
    move = read_json(tmp_path / "episode_0000" / "partial_move" / "move.json")
    assert move["end"] == pytest.approx(rig.arm.state().tip_m)
    assert move["progress"]["travel_mm"] == pytest.approx(20, abs=0.1)


def test_move_progress_grasp_with_waypoint_sums_finished_segments():
    def create_state(tip_m, moving=False):
        return ArmState(0.0, np.zeros(6), np.array(tip_m), moving, True)

    move = np.array([[0, 0, 0], [0, 0, 0.1], [0.2, 0, 0.1]])
    progress = MoveProgress(move, create_state(move[0]))
    for leg in ("rise", "cross", "descend", "grasp"):
        progress.update(leg, create_state(move[0]))
    progress.update("carry", create_state(move[1]))
    progress.update("stroke", create_state([0.05, 0, 0.1], moving=True))
    assert progress.describe()["travel_mm"] == pytest.approx(150)
    progress.update("stroke", create_state(move[2]))
    assert progress.describe()["travel_mm"] == pytest.approx(300)


def test_defer_interrupt_second_signal_raises_at_once(interrupt_handler):
    survived_count = 0
    with pytest.raises(KeyboardInterrupt), defer_interrupt():
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)
            survived_count += 1
    assert survived_count == 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
