from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from hardware.errors import MotionRefused, RigFault
from hardware.guard import Guard
from hardware.ideal_arm import IdealArm
from hardware.kinematics import Kinematics
from hardware.mock import ManualClock, ScriptedArm
from hardware.scene import Scene
from hardware.settings import Box

NOTHING = np.zeros((0, 3))
PUSH = np.array([[0.1, -0.04, 0.003], [0.1, 0.05, 0.003]])
ROPE = np.column_stack([np.linspace(-0.2, 0.2, 400), np.zeros(400), np.full(400, 0.016)])


def bench(settings, fault=None, at_motion=0, points=ROPE, **limits):
    rig, clock = settings.rig.model_copy(update=limits), ManualClock()
    kinematics = Kinematics(rig.mount, rig.tool)
    arm = ScriptedArm(IdealArm(kinematics, clock, np.array([0.0, -0.1, 0.2])), fault, at_motion)
    return Guard(arm, clock, kinematics, rig), arm, Scene.from_points(0.0, rig.fence, points, NOTHING)


def test_a_move_rises_crosses_descends_strokes_and_retreats(settings):
    guard, arm, scene = bench(settings)
    guard.execute(PUSH, 0.05, scene)
    tips, speeds = zip(*arm.motions, strict=True)
    assert np.array(tips) == pytest.approx(
        np.array([[0, -0.1, 0.2], [0.1, -0.04, 0.1], *PUSH, [0.1, 0.05, 0.1]])
    )
    assert speeds == (0.15, 0.15, 0.15, 0.05, 0.15)


@pytest.mark.parametrize(
    ("move", "speed", "cause"),
    [
        ([[0.1, -0.04, 0.003], [0.5, 0.0, 0.003]], 0.05, "fence"),
        ([[0.1, -0.04, 0.003], [0.1, 0.05, 0.0]], 0.05, "fence"),
        ([[0.1, -0.04, 0.003], [np.nan, 0.05, 0.003]], 0.05, "not finite"),
        ([[0.37, 0.29, 0.003], [0.3, 0.2, 0.003]], 0.05, "reach"),
        ([[-0.2, -0.29, 0.003], [0.2, -0.29, 0.003]], 0.05, "reach"),
        ([[0.1, -0.008, 0.003], [0.1, 0.05, 0.003]], 0.05, "on the way"),
        (PUSH, 0.3, "speed"),
        (PUSH, np.nan, "speed"),
    ],
)
def test_a_bad_move_sends_nothing(settings, move, speed, cause):
    guard, arm, scene = bench(settings)
    with pytest.raises(MotionRefused, match=cause):
        guard.execute(np.array(move), speed, scene)
    assert arm.motions == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"time_s": -3.0}, "old"),
        ({"time_s": np.nan}, "old"),
        ({"unexplained_m": ROPE[:5]}, "neither the object"),
    ],
)
def test_a_stale_or_unexplained_scene_is_refused(settings, change, cause):
    guard, arm, scene = bench(settings)
    with pytest.raises(MotionRefused, match=cause):
        guard.execute(PUSH, 0.05, replace(scene, **change))
    assert arm.motions == []


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [
        ({"keep_out": (Box(low=(0.09, 0.02, 0), high=(0.12, 0.03, 0.02)),)}, "keep-out box"),
        # Clear of the tool, but where the wrist will be.
        ({"keep_out": (Box(low=(0.14, 0.0, 0), high=(0.2, 0.05, 0.2)),)}, "link"),
        ({"points": np.array([[0.15, 0.03, 0.2]])}, "link"),
    ],
)
def test_the_tool_and_the_links_are_swept(settings, obstacle, cause):
    guard, _, scene = bench(settings, **obstacle)
    with pytest.raises(MotionRefused, match=cause):
        guard.execute(PUSH, 0.05, scene)


@pytest.mark.parametrize("at_motion", [1, 3])
@pytest.mark.parametrize(
    "fault", ["reject", "collision", "stall", "silent", "not_finite", "veer", "overspeed", "interrupt"]
)
def test_a_fault_stops_the_arm_for_good(settings, fault, at_motion):
    guard, arm, scene = bench(settings, fault, at_motion)
    with pytest.raises(KeyboardInterrupt if fault == "interrupt" else RigFault):
        guard.execute(PUSH, 0.05, scene)
    assert arm.stopped
    with pytest.raises(RigFault, match="was stopped"):
        guard.execute(PUSH, 0.05, scene)
    assert len(arm.motions) == at_motion + 1


def test_an_error_in_the_watcher_or_leaving_stops_the_arm(settings):
    guard, arm, scene = bench(settings)
    with pytest.raises(ZeroDivisionError):
        guard.execute(PUSH, 0.05, scene, lambda leg, state: 1 / (leg != "stroke"))
    assert arm.stopped
    assert not arm.state().moving
    guard, arm, _ = bench(settings)
    with guard:
        assert not arm.stopped
    assert arm.stopped


def wild(low, high):
    return st.one_of(*[st.floats(low, high)] * 9, st.floats())


point = st.tuples(wild(-0.4, 0.4), wild(-0.32, 0.32), st.sampled_from([0.003, 0.003, 0.05, 0.0, -0.01, 0.4]))


@examples(max_examples=300)
@given(point, point, st.sampled_from([0.2, 0.2, 0.2, 0.26, -0.1, np.inf]))
def test_only_safe_motions_reach_the_arm_and_planners_know_which(settings, start, end, speed):
    guard, arm, scene = bench(settings)
    move = np.array([start, end])
    feasible = guard.sweep(scene).feasible(move[None])[0]
    with suppress(MotionRefused):
        guard.execute(move, speed, scene)
    assert bool(arm.motions) == (feasible and speed == 0.2)
    for tip, sent_speed in arm.motions:
        assert settings.rig.fence.contains(tip)
        assert 0 < sent_speed <= 0.25
    if arm.motions and start[2] < 0.016:
        assert np.linalg.norm(ROPE[:, :2] - start[:2], axis=1).min() > 0.01
