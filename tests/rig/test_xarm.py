"""The driver, through the unmodified SDK, against the loopback controller."""

import itertools
import socket
import struct
from contextlib import ExitStack, closing, suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given
from hypothesis import settings as examples
from hypothesis import strategies as st

from hardware.errors import MotionRefused, RigFault
from hardware.loopback import controller as codes
from hardware.loopback.server import ADDRESS
from hardware.transforms import apply
from hardware.xarm.controller import clear_errors, enable_motors, identify, make_ready
from hardware.xarm.link import Link
from tests.rig.bench import GET_JOINTS, GRASP, GRIPPER_BUS, HOME, PUSH, ROPE, STOPPED


@pytest.mark.parametrize("joints", [5, 6, 7])
def test_a_push_arrives_in_short_motions_one_at_a_time(connect, joints):
    bench = connect(joints=joints)
    assert identify(bench.link) == f"xarm{joints}-XI1303"
    with bench.guard() as guard:
        guard.execute(PUSH, 0.05, bench.scene())
        assert guard.state().tip_m == pytest.approx([0.1, 0.11, 0.1], abs=1e-4)
    tips, speeds = zip(*bench.controller.motions, strict=True)
    assert np.linalg.norm(np.diff(tips, axis=0), axis=1).max() < 0.1 + 1e-3
    assert np.round(speeds, 4).tolist()[-4:] == [0.15, 0.05, 0.05, 0.15]
    assert (bench.controller.overlaps, bench.controller.state) == (0, STOPPED)
    assert not {HOME, GRIPPER_BUS} & set(bench.controller.opcodes)


def test_the_controller_gets_its_limits_before_the_arm_is_ready(connect):
    timeout_s, bench = socket.getdefaulttimeout(), connect()
    assert socket.getdefaulttimeout() == timeout_s
    controller, ready_counts = bench.controller, []
    controller.on_command = lambda _: controller.halted or ready_counts.append(len(controller.opcodes))
    bench.guard()
    held, order = bench.controller.settings, bench.controller.opcodes
    assert struct.unpack("<6f", held[codes.OFFSET]) == pytest.approx([0, 0, 170, 0, 0, 0])
    assert struct.unpack("<4f", held[codes.LOAD]) == pytest.approx([0.2, 0, 0, 48])
    assert struct.unpack("<f", held[codes.SPEED]) == (250,)
    assert [held[code][0] for code in (codes.SENSITIVITY, codes.REDUCED, codes.FENCE, codes.SET_MODE)] == [
        3,
        1,
        1,
        0,
    ]
    corners_mm = 1000 * apply(bench.kinematics.base_from_world, bench.rig.fence.corners)
    wanted_mm = np.column_stack([corners_mm.max(0), corners_mm.min(0)]).ravel()
    assert struct.unpack("<6i", held[codes.BOUNDARY]) == pytest.approx(wanted_mm, abs=2.1)
    assert order.index(codes.BOUNDARY) < order.index(codes.FENCE) < ready_counts[0]


def test_a_setting_that_does_not_stick_is_a_fault(connect):
    bench = connect()
    fresh = dict(bench.controller.settings)
    for code, name in [
        (codes.OFFSET, "offset"),
        (codes.LOAD, "payload"),
        (codes.SENSITIVITY, "sensitivity"),
        (codes.SPEED, "speed limit"),
        (codes.BOUNDARY, "fence"),
        (codes.FENCE, "fence"),
    ]:
        bench.controller.settings, bench.controller.ignored = dict(fresh), {code}
        bench.link.reply_s = 0.5
        with pytest.raises(RigFault, match=f"did not confirm.*{name}"):
            bench.guard()
        assert bench.controller.state == STOPPED


def test_a_collision_latches_until_the_operator_clears_it(connect):
    bench = connect()
    guard = bench.guard()
    bench.controller.on_motion = lambda: len(bench.controller.motions) == 2 and bench.controller.halt(31)
    with pytest.raises(RigFault, match=r"error 31.*--clear-fault"):
        guard.execute(PUSH, 0.05, bench.scene())
    # During the error the calls that enable the arm all return 0.
    with pytest.raises(RigFault, match="error 31"):
        bench.guard()
    assert (bench.controller.error, len(bench.controller.motions)) == (31, 2)
    clear_errors(bench.link, gripper=False)
    assert (bench.controller.error, bench.controller.state) == (0, STOPPED)
    with pytest.raises(RigFault, match="was stopped"):
        guard.execute(PUSH, 0.05, bench.scene())
    # The SDK's cached error would fail this move and run it all the same.
    bench.guard().execute(PUSH, 0.05, bench.scene())
    assert bench.controller.body.state().tip_m == pytest.approx([0.1, 0.11, 0.1], abs=1e-4)


def test_an_error_that_stays_is_not_reported_as_cleared(connect):
    bench = connect(error=1, ignored={codes.CLEAN_ERROR})
    with pytest.raises(RigFault, match="error 1 "):
        clear_errors(bench.link, gripper=False)


def test_a_stop_that_is_not_confirmed_asks_for_the_button(connect):
    bench = connect()
    guard = bench.guard()
    bench.controller.ignored, bench.link.reply_s = {codes.SET_STATE}, 0.3
    with pytest.raises(RigFault, match="press the emergency stop"):
        guard.stop()


def test_a_local_socket_never_stands_in_for_the_address(connect):
    connect()
    path = Path(f"/tmp/xarmcontroller_uds_{import_module('xarm.x3.base').XCONF.SocketConf.TCP_CONTROL_PORT}")
    with socket.socket(socket.AF_UNIX) as mute, ExitStack() as stack:
        mute.bind(str(path))
        stack.callback(path.unlink)
        mute.listen()
        assert identify(stack.enter_context(closing(Link(ADDRESS, 5.0)))) == "xarm6-XI1303"


def test_the_fingers_do_not_wait_for_an_arm_that_never_arrives(connect):
    bench = connect("gripper")
    bench.controller.gripper.position = 500
    (arm := bench.arm()).enable(bench.rig)
    arm.start_move(np.array([0.0, 0.0, 0.2]), 0.1)  # The clock stands still.
    arm.start_grip(True)
    assert (bench.controller.gripper.targets, bench.controller.state) == ([0], 1)


def test_the_driver_itself_sends_nothing_wild(connect):
    bench = connect()
    for tip_m, speed_m_s in [
        ([np.nan, 0, 0.1], 0.1),
        ([0, 0, -0.01], 0.1),
        ([0, 0, 0.1], 2.0),
        ([0, 0, 0.1], np.nan),
    ]:
        (arm := bench.arm()).enable(bench.rig)
        with pytest.raises(MotionRefused):
            arm.start_move(np.array(tip_m), speed_m_s)
    with pytest.raises(RigFault, match="not enabled"):
        bench.arm().start_move(np.array([0, 0, 0.1]), 0.1)
    assert bench.controller.motions == []


@pytest.mark.parametrize(
    ("staged", "cause"),
    [
        ({"reports_blocked": True}, "30002"),
        ({"version": "6,6,XI1303,AC1303,v1.9.0"}, "firmware"),
        ({"version": "6,9,LI1006,DL1000,v2.5.0"}, "not an xArm"),
    ],
)
def test_a_controller_that_would_be_misread_is_refused(connect, staged, cause):
    link = connect(**staged).link
    link.reply_s = 0.5
    with pytest.raises(RigFault, match=cause):
        identify(link)


@pytest.mark.parametrize("model", ["xarm", "g2"])
def test_fingers_that_meet_the_object_hold_it_and_open_again(connect, model):
    bench, held = connect("gripper", gripper=model), []
    bench.controller.gripper.blocked_at = 120
    bench.guard().execute(GRASP, 0.1, bench.scene(), lambda leg, state: held.append((leg, state.grasping)))
    assert {leg for leg, grasping in held if grasping} == {"grasp", "carry", "stroke"}
    narrowed, closed, opened = bench.controller.gripper.targets
    assert narrowed == opened
    assert 0 <= closed < 20 < 400 < opened <= 850


@pytest.mark.parametrize("fault", ["collision", "gripper"])
def test_the_gripper_keeps_its_hold_through_a_fault(connect, fault):
    bench = connect("gripper")
    gripper = bench.controller.gripper

    def watch(leg, state):
        if leg == "carry":
            bench.controller.halt(31) if fault == "collision" else setattr(gripper, "fault", 23)

    with pytest.raises(RigFault, match="--clear-fault"):
        bench.guard().execute(GRASP, 0.1, bench.scene(), watch)
    clear_errors(bench.link, gripper=True)
    with pytest.raises(RigFault, match="may hold something"):
        bench.guard().execute(GRASP, 0.1, bench.scene())
    assert (gripper.targets, gripper.fault, bench.controller.state) == ([500, 0], 0, STOPPED)


@pytest.mark.parametrize(
    ("opcode", "payload", "cause"),
    [
        (codes.BASE_OFFSET, struct.pack("<6f", 0, 0, 25, 0, 0, 0), "base offset"),
        (codes.SIMULATION, bytes([1]), "simulating"),
        (codes.GRAVITY, struct.pack("<3f", 1, 0, 0), "mounting direction"),
    ],
    ids=["base_offset", "simulation", "wall_mount"],
)
def test_identify_unsupported_setting_is_refused(connect, opcode, payload, cause):
    bench = connect()
    bench.controller.settings[opcode] = payload
    with pytest.raises(RigFault, match=cause):
        identify(bench.link)


def test_stop_while_braking_returns_only_at_standstill(connect):
    bench = connect(braking_s=0.3)
    (arm := bench.arm()).enable(bench.rig)
    arm.start_move(np.array([0.0, 0.0, 0.2]), 0.1)
    arm.stop()
    assert bench.controller.state == STOPPED


def test_make_ready_late_state_5_is_cleared(connect):
    bench, late_states = connect(), [5]
    enable_motors(bench.link)

    def reset_late(opcode):
        if opcode == codes.SET_STATE and late_states:
            bench.controller.halt(state=late_states.pop())

    bench.controller.on_command = reset_late
    make_ready(bench.link)
    assert (late_states, bench.controller.halted) == ([], None)


def test_state_stall_between_joints_and_pose_is_no_fault(connect):
    bench = connect()
    (arm := bench.arm()).enable(bench.rig)
    arm.start_move(np.array([0.0, 0.0, 0.2]), 0.15)
    bench.controller.on_command = lambda opcode: opcode == GET_JOINTS and bench.clock.sleep(0.03)  # 150 ms
    state = arm.state()
    assert state.tip_m[1] > -0.08
    assert bench.kinematics.skeleton(state.joints_rad)[-1] == pytest.approx(state.tip_m, abs=0.002)


def test_state_pose_that_contradicts_the_joints_is_a_fault(connect):
    bench = connect()
    bench.controller._pose = lambda: struct.pack("<6f", 207, 0, 112, np.pi, 0, 0)
    with pytest.raises(RigFault, match="pose and its joints disagree"):
        bench.arm().state()


def test_gripper_fully_open_narrows_before_the_first_motion(connect):
    bench, positions = connect("gripper"), []
    bench.controller.on_motion = lambda: positions.append(bench.controller.gripper.position)
    bench.guard().execute(GRASP, 0.1, bench.scene())
    assert max(positions) == positions[0] == 500


def test_gripper_blocked_wider_than_its_opening_prevents_motion(connect):
    bench = connect("gripper")
    bench.controller.gripper.blocked_at = 700
    with pytest.raises(RigFault, match="did not finish"):
        bench.guard().execute(GRASP, 0.1, bench.scene())
    assert bench.controller.motions == []


def wild(low, high):
    return st.one_of(*[st.floats(low, high)] * 15, st.floats())


point = st.tuples(
    wild(-0.4, 0.4), wild(-0.32, 0.32), st.sampled_from([0.003, 0.003, 0.003, 0.05, 0.0, -0.01, 0.4])
)


def test_only_safe_motions_reach_the_sdk(connect):
    bench, ran = connect(), []
    guard, motions = bench.guard(), bench.controller.motions

    @examples(max_examples=120, suppress_health_check=list(HealthCheck))
    @given(st.booleans(), point, point, st.sampled_from([0.25, 0.25, 0.25, 0.26, -0.1, np.nan]))
    @example(True, tuple(PUSH[0]), tuple(PUSH[1]), 0.25)
    @example(True, (-0.1, 0.05, 0.003), (-0.1, -0.1, 0.003), 0.25)
    @example(True, (0.25, -0.1, 0.003), (0.0, -0.05, 0.003), 0.25)
    @example(True, (-0.25, 0.0, 0.003), (-0.15, 0.0, 0.003), 0.25)
    @example(True, (0.0, 0.15, 0.003), (0.0, 0.05, 0.003), 0.25)
    def ask(whole, start, end, speed):
        travel = []
        with suppress(MotionRefused):
            if whole:
                guard.execute(np.array([start, end]), speed, bench.scene(), lambda *seen: travel.append(seen))
            else:
                guard.step(np.array(end), speed, bench.scene(), in_stroke=False)
        ran.append(bool(travel))
        for (_, before), (leg, after) in itertools.pairwise(travel):
            if leg in ("cross", "descend"):
                line_m = np.linspace(before.tip_m, after.tip_m, 8)
                gaps_m = np.linalg.norm(line_m[:, None, :2] - ROPE[:, :2], axis=-1).min(1)
                assert ((gaps_m > 0.01) | (line_m[:, 2] > 0.016)).all()
            if leg == "retreat":
                assert after.tip_m[:2] == pytest.approx(end[:2], abs=1e-3)
                assert after.tip_m[2] >= before.tip_m[2] - 1e-5

    ask()
    tips, speeds = map(np.array, zip(*motions, strict=True))
    assert bench.rig.fence.contains(tips, 1e-5).all()
    assert 0 < speeds.min() <= speeds.max() < 0.25 + 1e-6
    assert 5 <= sum(ran) < len(ran)


def test_no_stored_pose_turns_the_arm_out_of_the_fence_or_into_the_table(connect):
    bench, rng, refused = connect(posed=True), np.random.default_rng(0), 0
    guard, turns = bench.guard(), bench.controller.turns
    turns.append(home := guard.state().joints_rad)
    for spread in [0.3, 0.3, 1.0, 10.0, np.nan] * 6:
        try:
            guard.turn(home + spread * rng.normal(size=6), 0.2, np.array([[0.1, 0.0, 0.17]]))
        except MotionRefused:
            refused += 1
    ways = np.linspace(turns[:-1], turns[1:], 10, axis=1)
    lines_m = np.array([[bench.kinematics.skeleton(joints) for joints in way] for way in ways])
    assert 12 <= refused < 27
    assert bench.rig.fence.contains(lines_m[:, :, -1]).all()
    assert lines_m[:, :, 1:-1, 2].min() > 0.05
    assert np.linalg.norm(lines_m[:, -1] - lines_m[:, 0], axis=-1).max() < 0.1
