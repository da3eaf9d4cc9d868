"""A rig passed as `devices=` goes through the preflight checks."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.calibration import moved
from dyg2t_robot.collect import collect
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.preflight import check_devices
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.errors import BadInput
from dyg2t_robot.plan import plan
from hardware.errors import RigFault
from hardware.mock import ScriptedArm


@pytest.fixture
def devices(rig):
    return replace(rig, name="lab", arm=ScriptedArm(rig.arm))


@pytest.fixture(params=["collect", "plan"])
def run_command(request, target, tmp_path):
    options = {"out": tmp_path / "out", "prompt": "none"}
    if request.param == "collect":
        return lambda devices, yes=True: collect(1, devices=devices, yes=yes, **options)
    return lambda devices, yes=True: plan(target, "bundled:rope", 1, devices=devices, yes=yes, **options)


def test_devices_unconfirmed_sends_no_motion(devices, run_command, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda question: "n")
    with pytest.raises(BadInput, match="not confirmed"):
        run_command(devices, yes=False)
    assert devices.arm.motions == []


def test_devices_moved_camera_is_named(devices, run_command):
    with pytest.raises(RigFault, match="camera camera_1 has moved"):
        run_command(moved(devices, "camera_1", np.array([0, 0, 0.02])))
    assert devices.arm.motions == []


def test_check_devices_mismatched_calibration_raises(devices, settings):
    calibration = devices.calibration.model_copy(update={"rig": "other"})
    with pytest.raises(BadInput, match="of the rig other"):
        check_devices(replace(devices, calibration=calibration), settings, moves=True)
    with pytest.raises(BadInput, match="but its calibration has"):
        check_devices(replace(devices, cameras={"camera_0": devices.cameras["camera_0"]}), settings, True)


def test_check_devices_moving_arm_raises(devices, settings):
    devices.arm.start_move(np.array([0.0, 0.0, 0.2]), 0.01)
    with pytest.raises(RigFault, match="the arm is moving"):
        check_devices(devices, settings, moves=True)


def test_check_devices_gripper_without_dimensions_gets_configured_ones():
    rig, _ = open_cell(settings := load_settings("cloth"), np.random.default_rng(0))
    hand = check_devices(replace(rig, name="lab"), settings, moves=True).calibration.hand
    assert hand.body_radius_m == settings.rig.arm.gripper.body_radius_m
