import json
from threading import Event

import numpy as np
import pytest
from websockets import ConnectionClosed

from benchmarks.visitors import visit
from hardware.errors import SceneRefused
from hardware.mock import ScriptedArm
from tests.dyg2t_robot.test_plan import HandInView


def test_only_a_click_on_a_page_with_the_token_moves_the_arm_and_only_once(supervised):
    with supervised(max_moves=3) as live:
        with visit(live.address) as page:
            first = page.control("Approve move 1")
            assert len(page.points_m("/candidates/paths")) and len(page.points_m("/predicted/points"))
        click = {"uuid": first, "updates": {"value": True}}
        strangers = [(live.address[:-32], None), (live.address[:-1] + "x", None), (live.address, "null")]
        for address, origin in strangers:
            with pytest.raises(ConnectionClosed), visit(address, origin) as stranger:
                stranger.send("GuiUpdateMessage", **click)
                stranger.until(lambda: stranger.props)
        with visit(live.address) as page:
            assert not page.props[page.control("Approve move 1")]["disabled"]
            last = page.props[page.control("Frame")]["value"]
            page.set("Frame", 0)
            page.until(lambda: page.says("Before the first look"))
            page.set("Approve move 1")
            page.until(lambda: page.says("Not approved"))
            page.set("Frame", last)
            page.until(lambda: page.says("Proposed"))
            assert live.rig.arm.motions == []
            page.set("Approve move 1")
            page.control("Approve move 2")
            assert page.says("observed")
            sent = len(live.rig.arm.motions)
            page.send("GuiUpdateMessage", **click)
            page.set("Dragging", "tries a push")
            page.until(lambda: page.says("Drag across"))
    run = live.outcome.result()
    assert (run.status, run.exit_status, len(run.moves)) == ("interrupted", 130, 1)
    assert len(live.rig.arm.motions) == sent > 0
    assert run.chamfer_mm[1] < run.chamfer_mm[0]


@pytest.fixture
def waiting_arm(settings):
    """An arm class that sets the first event as its stroke begins, then waits for the second."""
    pushing, resumed = Event(), Event()

    class Waiting(ScriptedArm):
        def start_move(self, tip_m, speed_m_s):
            super().start_move(tip_m, speed_m_s)
            if speed_m_s == settings.push.speed_m_s:
                pushing.set()
                resumed.wait(120)

    return Waiting, pushing, resumed


def test_supervisor_last_page_closed_in_stroke_stops_arm(supervised, waiting_arm):
    arm_type, pushing, resumed = waiting_arm
    with supervised(arm_type, max_moves=1) as live:
        with visit(live.address) as page:
            with visit(live.address) as other_page:
                other_page.set("Approve move 1")
                page.until(lambda: live.rig.arm.motions)
            assert pushing.wait(120)  # One page is enough for the move to continue.
        resumed.set()
        run = live.outcome.result(120)
    assert run.status == "interrupted"
    assert "last viewer page" in run.reason
    assert run.partial_move["progress"]["leg"] == "stroke"
    assert live.rig.arm.stopped


def test_stop_halts_a_stroke(supervised, settings, tmp_path, waiting_arm):
    arm_type, pushing, pressed = waiting_arm
    with supervised(arm_type) as live, visit(live.address) as page:
        page.set("Approve move 1")
        assert pushing.wait(120)
        page.set("Stop (Esc)")
        page.until(lambda: page.says("Stopping"))
        pressed.set()
        page.until(lambda: page.says("Interrupted") and page.says("Move 1 ended early"))
        live.outcome.result(120)
    end_m, speed_m_s = live.rig.arm.motions[-1]
    live.rig.clock.sleep(0.5)
    state = live.rig.arm.state()
    assert (speed_m_s, live.rig.arm.stopped, state.moving) == (settings.push.speed_m_s, True, False)
    assert np.linalg.norm(state.tip_m - end_m) > 0.02
    assert json.loads((tmp_path / "run" / "result.json").read_text())["status"] == "interrupted"
    assert (tmp_path / "run" / "report.html").exists()


def test_a_hand_that_came_while_the_user_waited_keeps_the_arm_still(supervised):
    with supervised() as live, visit(live.address) as page:
        page.control("Approve move 1")
        cameras, lens = live.rig.cameras, live.rig.calibration.cameras["camera_1"]
        cameras["camera_1"] = HandInView(cameras["camera_1"], lens)
        page.set("Approve move 1")
        with pytest.raises(SceneRefused, match="neither the object nor the arm"):
            live.outcome.result(120)
    assert live.rig.arm.motions == []


def test_an_object_that_moved_while_the_user_waited_gets_a_new_question(supervised):
    with supervised() as live, visit(live.address) as page:
        first = page.control("Approve move 1")
        start_m, end_m = page.points_m("/move/path")[:2].astype(float)
        up_m, parked_m = np.array([0, 0, 0.1]), live.bare_arm.state().tip_m
        half_m = (start_m + end_m) / 2
        for tip_m in (start_m + up_m, start_m, half_m, half_m + up_m, parked_m):
            live.bare_arm.start_move(tip_m, 0.2)
            while live.bare_arm.state().moving:
                live.rig.clock.sleep(0.05)
        page.set("Approve move 1")
        page.until(lambda: first not in page.props and page.says("The scene had changed"))
        page.control("Approve move 1")
    assert (live.rig.arm.motions, live.outcome.result().moves) == ([], [])
