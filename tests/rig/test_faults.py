"""Faults in the middle of `collect` on the real drivers."""

import shutil
import signal
import socket
import time
from contextlib import ExitStack

import numpy as np
import pytest

from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.film import StoredFilm
from hardware.loopback import controller as codes
from hardware.loopback.server import ADDRESS, redirecting
from tests.rig.lab import Lab

STOPPED = 4


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("begun")) as lab:
        assert lab.with_object().collect(1, "--yes") == 0, lab.said
    return lab.data


def in_the_stroke(lab, begun, fault, reply_s=3.0):
    """Resume a dataset, and stage a fault once the tool has been down for a while."""
    shutil.copytree(begun, lab.data)
    lab.with_object().describe(reply_s=reply_s)
    polls_down, sent = [], []

    def on_step():
        if not sent and lab.cell.arm.state().tip_m[2] < 0.004:
            polls_down.append(None)
            if len(polls_down) == 15:
                sent.append(len(lab.controller.motions))
                fault(lab)

    lab.stage.on_step = on_step
    status = lab.collect(2, "--yes")
    assert len(lab.controller.motions) == sent[0]
    assert not any(camera.streaming for camera in lab.cameras.values())
    first, second = Dataset(lab.data).episodes()
    assert len(list(first.snapshots())) > 3
    assert not second.moves()
    assert next(StoredFilm(second.folder).snapshots()).arm.tip_m[2] < 0.004
    return status


def is_restored(lab):
    """The loopback controller starts with all of these at zero."""
    opcodes = codes.FENCE, codes.BOUNDARY, codes.REDUCED, codes.SENSITIVITY, codes.OFFSET
    return not any(any(lab.controller.settings[opcode]) for opcode in opcodes)


def stall(lab):
    lab.cell.arm.stop()


def fill_the_disk(lab):
    (log := lab.data / "episode_0001" / "film" / "0002_left.jpg").unlink(missing_ok=True)
    for index in range(3, 99):
        log.with_name(f"{index:04d}_left.jpg").symlink_to("/dev/full")


FAULTS = {
    "collision": (lambda lab: lab.controller.halt(31), "error 31"),
    "emergency button": (lambda lab: lab.controller.halt(1), "error 1 "),
    "pause": (lambda lab: lab.controller.halt(state=3), "something else paused"),
    "stall": (stall, "stroke did not finish"),
    "cut link": (lambda lab: lab.cut_link(), "the arm's get_state"),
    "hung call": (lambda lab: lab.controller.unanswered.add(41), "get_position"),
    "unplugged camera": (lambda lab: setattr(lab.cameras["right"], "plugged_in", False), "camera right"),
    "stalled colour": (lambda lab: lab.cameras["rear"].stalled.add("colour"), "camera rear"),
    "full disk": (fill_the_disk, "No space left"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_stops_the_arm_and_keeps_the_data(lab, begun, name):
    fault, cause = FAULTS[name]
    assert in_the_stroke(lab, begun, fault) == 4
    assert cause in lab.said
    assert lab.controller.state == STOPPED
    assert not lab.cell.arm.state().moving
    assert is_restored(lab)


def test_a_silent_link_leaves_one_short_motion_and_asks_for_the_button(lab, begun):
    assert in_the_stroke(lab, begun, lambda lab: setattr(lab.controller, "silent", True), 1.5) == 4
    assert "press the emergency stop" in lab.said
    assert "stricter safety settings" in lab.said
    tip_m = lab.cell.arm.state().tip_m
    lab.cell.clock.sleep(3)
    assert np.linalg.norm(lab.cell.arm.state().tip_m - tip_m) < 0.1
    assert not lab.cell.arm.state().moving


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_arm_and_collecting_resumes(lab, begun, number):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        assert in_the_stroke(lab, begun, lambda lab: signal.raise_signal(number)) == 130
    finally:
        signal.signal(signal.SIGINT, before)
    assert lab.controller.state == STOPPED
    assert is_restored(lab)
    if number == signal.SIGTERM:
        assert lab.collect(2, "--yes") == 0, lab.said
        assert Dataset(lab.data).count_moves() == 2


def test_a_bug_stops_the_arm_too(lab, begun):
    with pytest.raises(ZeroDivisionError):
        in_the_stroke(lab, begun, lambda lab: 1 / 0)
    assert lab.controller.state == STOPPED
    assert is_restored(lab)


def test_a_path_that_the_controller_rejects_is_never_begun(lab):
    lab.with_object().controller.foreseen_error = 24
    assert lab.collect(1, "--yes") == 4
    assert "foresees error 24" in lab.said
    assert (lab.controller.motions, lab.controller.state) == ([], STOPPED)


def test_a_fault_outlasts_the_command_until_the_operator_clears_it(lab):
    lab.with_object().controller.halt(31)
    assert (lab.collect(1, "--yes"), lab.run("doctor"), lab.controller.error) == (4, 4, 31)
    assert "--clear-fault" in lab.said
    assert lab.run("doctor", "--clear-fault") == 0, lab.said
    assert codes.ENABLE not in lab.controller.opcodes


@pytest.mark.parametrize("listens", [False, True])
def test_an_address_where_nothing_answers_fails_soon(lab, listens):
    lab.with_object().describe(reply_s=1.0)
    with ExitStack() as stack:
        mute = stack.enter_context(socket.socket())
        mute.bind((ADDRESS, 0))
        if listens:
            mute.listen()
        stack.enter_context(redirecting(*[mute.getsockname()[1]] * 2))
        began_s = time.monotonic()
        assert lab.collect(1, "--yes") == 4
    assert time.monotonic() - began_s < 15
    assert "no xArm answers at 127.0.0.1" in lab.said
