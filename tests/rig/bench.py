"""The xArm driver, connected through the unmodified SDK to the loopback controller."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from dyg2t_robot.config import load_settings
from hardware.guard import Guard
from hardware.ideal_arm import IdealArm
from hardware.kinematics import Kinematics
from hardware.loopback.controller import Controller
from hardware.loopback.server import ADDRESS, serving
from hardware.mock import ManualClock
from hardware.scene import Scene
from hardware.sim.posed_arm import PosedArm
from hardware.xarm.arm import XArm
from hardware.xarm.link import Link

NOTHING = np.zeros((0, 3))
ROPE = np.column_stack([np.linspace(-0.2, 0.2, 400), np.zeros(400), np.full(400, 0.016)])
PUSH = np.array([[0.1, -0.04, 0.003], [0.1, 0.11, 0.003]])
GRASP = np.array([[0.1, 0.0, 0.005], [0.1, 0.03, 0.05], [0.1, 0.06, 0.02]])
HOME, GET_JOINTS, GRIPPER_BUS, STOPPED = 25, 42, 124, 4


class HastyClock(ManualClock):
    """Each poll costs four round trips, so these tests poll less often."""

    def sleep(self, seconds):
        super().sleep(5 * seconds)


@dataclass
class Bench:
    rig: object
    clock: ManualClock
    kinematics: Kinematics
    controller: Controller
    link: Link
    cut: object

    def arm(self):
        return XArm(self.link, self.clock, self.kinematics, self.rig.arm)

    def guard(self):
        (arm := self.arm()).enable(self.rig)
        return Guard(arm, self.clock, self.kinematics, self.rig)

    def scene(self):
        return Scene.from_points(self.clock.now(), self.rig.fence, ROPE, NOTHING)


def connect_bench(stack, tool="pusher", joints=6, gripper="xarm", posed=False, **staged):
    changes = {
        "tool": {"kind": tool},
        "mount": {"joints": joints},
        "arm": {"gripper": {"model": gripper}, "payload_kg": {"pusher": 0.2}, "board_kg": 0.1},
    }
    rig, clock = load_settings(flags={"rig": changes}).rig, HastyClock()
    kinematics = Kinematics(rig.mount, rig.tool)
    tip_m = np.array([0.0, -0.1, 0.2])
    body = (
        PosedArm(kinematics, clock, kinematics.joints_for(tip_m))
        if posed
        else IdealArm(kinematics, clock, tip_m)
    )
    controller = Controller(body, kinematics)
    vars(controller).update(staged)
    cut = stack.enter_context(serving(controller.answer, controller.report))
    link = stack.enter_context(closing(Link(ADDRESS, 5.0)))
    return Bench(rig, clock, kinematics, controller, link, cut)
