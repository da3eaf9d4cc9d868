"""The simulated cell: an xArm 6 with its tool, an object on a table, and cameras around them."""

from functools import partial

import numpy as np

from hardware.errors import RigFault
from hardware.kinematics import Kinematics
from hardware.sim.camera import SimCamera
from hardware.sim.gripper import close_on
from hardware.sim.layout import Layout
from hardware.sim.meshes import Mesh, arm_mesh, merge, thing_mesh
from hardware.sim.settings import CellSettings
from hardware.sim.truth import Truth
from hardware.sim.world import World


class Cell:
    def __init__(
        self,
        settings: CellSettings,
        kinematics: Kinematics,
        layout: Layout,
        rng: np.random.Generator,
    ) -> None:
        fingers = partial(close_on, layout.specimen, settings=settings.gripper, rng=rng)
        self.clock = World(layout, kinematics, np.array(settings.parked_tip_m), fingers)
        self.arm = self.clock.arm
        self.truth = Truth(self.clock)
        looks = _Looks(self.clock, kinematics, settings.cameras.lag_s)
        self.cameras = {
            f"camera_{index}": SimCamera(settings.cameras, position_m, self.clock, looks, rng.spawn(1)[0])
            for index, position_m in enumerate(settings.cameras.positions_m)
        }


class _Looks:
    """The cell as the cameras see it now: slightly in the past. It holds no camera, so those are freed."""

    def __init__(self, world: World, kinematics: Kinematics, lag_s: float) -> None:
        self._world, self._kinematics, self._lag_s = world, kinematics, lag_s
        self._clutter = [thing_mesh(thing) for thing in world.layout.clutter]
        self._drawn: tuple[float, Mesh] | None = None

    def __call__(self) -> Mesh:
        if self._drawn is None or self._drawn[0] != self._world.now():
            vertices_m, tip_m = self._world.earlier(self._lag_s)
            joints_rad = self._kinematics.joints_for(tip_m)
            if joints_rad is None:
                raise RigFault(f"the arm cannot reach {tip_m.round(3)}")
            tool = self._kinematics.tool
            closed = self._world.arm.grasping_at(self._world.now())
            opening = float(not closed) if tool.kind == "gripper" else None
            arm = arm_mesh(self._kinematics.skeleton(joints_rad), tool.radius_m, opening)
            specimen = self._world.layout.specimen.mesh(vertices_m)
            self._drawn = self._world.now(), merge([specimen, arm, *self._clutter])
        return self._drawn[1]
