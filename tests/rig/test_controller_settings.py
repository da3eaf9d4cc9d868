"""The operator's settings in the controller: never loosened, and restored on exit."""

import struct

import numpy as np
import pytest

from dyg2t_robot.control.real import open_arm
from hardware.errors import MotionRefused, RigFault
from hardware.guard import Guard
from hardware.loopback import controller as codes
from hardware.loopback.server import ADDRESS
from tests.rig.bench import PUSH, STOPPED

STRICT_BOUNDARY_MM = [540, 200, 150, -900, 400, 140]
STRICT = {
    codes.OFFSET: struct.pack("<6f", 10, 0, 30, 0, 0, 0.3),
    codes.BOUNDARY: struct.pack("<6i", *STRICT_BOUNDARY_MM),
    codes.FENCE: bytes([1]),
    codes.REDUCED: bytes([1]),
    codes.SPEED: struct.pack("<f", 50),
    codes.JOINT_SPEED: struct.pack("<f", 0.5),
    codes.SENSITIVITY: bytes([5]),
    codes.SELF_COLLISION: bytes([1]),
    codes.TOOL_MODEL: bytes([2]),
    codes.LOAD: struct.pack("<4f", 0.5, 1, 2, 30),
}


def open_bench_arm(bench):
    return open_arm(bench.link, bench.clock, bench.kinematics, bench.rig)


def get_settings(controller):
    return {opcode: value for opcode, value in controller.settings.items() if opcode != codes.ENABLE}


def test_enable_strict_settings_are_never_loosened_after_any_command(connect):
    """A process can be killed between any two commands."""
    bench, history = connect(), []
    bench.controller.settings |= STRICT
    bench.controller.on_command = lambda _: history.append(get_settings(bench.controller))
    with open_bench_arm(bench) as arm:
        arm.enable(bench.rig)
        boundary_mm = struct.unpack("<6i", bench.controller.settings[codes.BOUNDARY])
        assert boundary_mm[3] == pytest.approx(-391, abs=1)  # the rig's fence, and the TCP's 10 mm offset
    assert len(history) > 20
    for settings in history:
        growth_mm = np.subtract(struct.unpack("<6i", settings[codes.BOUNDARY]), STRICT_BOUNDARY_MM)
        assert (growth_mm * np.tile([1, -1], 3) <= 0).all()
        assert all(
            settings[opcode] == STRICT[opcode] for opcode in STRICT.keys() - {codes.BOUNDARY, codes.LOAD}
        )


@pytest.mark.parametrize("settings", [{}, STRICT], ids=["permissive", "strict"])
def test_open_arm_exit_restores_every_setting(connect, settings, capsys):
    bench = connect()
    bench.controller.settings |= settings
    original = get_settings(bench.controller)
    with open_bench_arm(bench) as arm:
        arm.enable(bench.rig)
        assert get_settings(bench.controller) != original
    assert (get_settings(bench.controller), bench.controller.state) == (original, STOPPED)
    assert "Warning" not in capsys.readouterr().out


@pytest.mark.parametrize("fault", [{"error": 31}, {"state": 3}], ids=["collision", "pause"])
def test_open_arm_exit_after_fault_restores_safety_settings_without_state_0(connect, fault, capsys):
    bench, halted_states = connect(), []
    controller, original = bench.controller, get_settings(bench.controller)
    with pytest.raises(RigFault), open_bench_arm(bench) as arm:
        arm.enable(bench.rig)
        controller.halt(**fault)
        controller.on_command = lambda _: halted_states.append(controller.halted)
        arm.state()
    assert None not in halted_states
    changed = {opcode for opcode in original if controller.settings[opcode] != original[opcode]}
    assert changed == {codes.LOAD, codes.JERK}
    assert "payload and jerk" in capsys.readouterr().out


def test_open_arm_exit_after_partial_enable_restores_settings(connect):
    bench = connect(ignored={codes.SELF_COLLISION})
    original, bench.link.reply_s = get_settings(bench.controller), 0.5
    with pytest.raises(RigFault, match="self-collision detection"), open_bench_arm(bench) as arm:
        arm.enable(bench.rig)
    assert get_settings(bench.controller) == original


def test_execute_under_strict_settings_runs_inside_them_and_refuses_the_rest(connect):
    bench = connect()
    bench.controller.settings |= STRICT
    (arm := bench.arm()).enable(bench.rig)
    assert arm.max_speed_m_s == 0.05
    with pytest.raises(MotionRefused, match=r"reduced speed of 0\.05 m/s"):
        arm.vet(PUSH, [0.15])
    with pytest.raises(MotionRefused, match="safety boundary"):
        arm.vet(np.array([PUSH[0], [0.1, 0.2, 0.003]]), [0.05])
    assert bench.controller.motions == []
    limits = bench.rig.model_copy(update={"travel_speed_m_s": 0.05})
    Guard(arm, bench.clock, bench.kinematics, limits).execute(PUSH, 0.05, bench.scene())
    assert bench.controller.body.state().tip_m == pytest.approx([0.1, 0.11, 0.1], abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (STRICT | {codes.BOUNDARY: struct.pack("<6i", -200, -500, 99, -99, 400, 140)}, "does not overlap"),
        ({codes.JOINT_RANGE: struct.pack("<14f", 1, 2, *[-7, 7] * 6)}, "joint 1 .* reduced joint range"),
    ],
    ids=["boundary", "joint_range"],
)
def test_enable_conflicting_setting_is_refused_before_any_write(connect, settings, cause):
    bench = connect()
    bench.controller.settings |= settings
    with pytest.raises(RigFault, match=cause):
        bench.guard()
    assert not {codes.SET_STATE, *bench.controller.settings} & set(bench.controller.opcodes)


@pytest.mark.parametrize(
    ("tool", "gripper", "expected"),
    [
        ("pusher", "xarm", struct.pack("<5fB", 10, 170, 0, 0, 0, 21)),
        ("gripper", "xarm", bytes([1])),
        ("gripper", "g2", bytes([9])),
    ],
    ids=["pusher", "gripper", "g2"],
)
def test_enable_sets_the_tool_model_and_disables_rebound(connect, tool, gripper, expected):
    bench = connect(tool, gripper=gripper)
    bench.guard()
    actual = [
        bench.controller.settings[code] for code in (codes.TOOL_MODEL, codes.SELF_COLLISION, codes.REBOUND)
    ]
    assert actual == [expected, bytes([1]), bytes([0])]


def test_enable_without_configured_mass_keeps_the_payload(connect):
    bench = connect()
    arm_settings = bench.rig.arm.model_copy(update={"payload_kg": {"pusher": None}})
    bench.rig = bench.rig.model_copy(update={"arm": arm_settings})
    bench.guard()
    assert codes.LOAD not in bench.controller.opcodes


@pytest.mark.parametrize(
    ("masses", "key"),
    [({"board_kg": 0.1}, "payload_kg.pusher"), ({"payload_kg": {"pusher": 0.2}}, "board_kg")],
)
def test_calibrate_without_measured_payload_sends_nothing(lab, masses, key):
    lab.with_board().describe(arm={"kind": "xarm", "address": ADDRESS} | masses)
    assert lab.run("calibrate") == 2
    assert f"set arm.{key} in" in lab.said
    assert lab.controller.opcodes == []


def test_doctor_with_wrong_baud_rate_and_warning_writes_nothing(lab):
    controller = lab.with_object("cloth").controller
    controller.baud_index, controller.warning = 5, 11
    assert lab.run("doctor", "--object", "cloth") == 4
    assert "115200 baud" in lab.said
    writes = {codes.SET_STATE, codes.CLEAN_ERROR, codes.CLEAN_WARNING, codes.TOOL_WRITE, *controller.settings}
    assert not writes & set(controller.opcodes)
