"""The physics of the cell, and its clock."""

from collections import deque
from collections.abc import Callable

import mujoco
import numpy as np

from hardware.errors import RigFault
from hardware.ideal_arm import IdealArm
from hardware.kinematics import Kinematics, Tool
from hardware.mock import ManualClock
from hardware.settings import Points
from hardware.sim.gripper import Hold
from hardware.sim.layout import Layout
from hardware.sim.thing import Thing
from hardware.transforms import Vector

# Told the object's vertices and the tool tip as the fingers close.
Fingers = Callable[[Points, Vector], Hold | None]

_STEP_S = 0.005
_CHUNK_S = 0.02
_AT_REST_M_S = 3e-4
_STATE = mujoco.mjtState.mjSTATE_PHYSICS


def _shape_xml(thing: Thing) -> str:
    half_m, side_m = thing.height_m / 2, thing.radius_m / 2**0.5
    shape = (
        f'type="box" size="{side_m} {side_m} {half_m}"'
        if thing.square
        else f'type="cylinder" size="{thing.radius_m} {half_m}"'
    )
    return f'{shape} pos="{thing.position_m[0]} {thing.position_m[1]} {half_m}"'


def _model_xml(layout: Layout, tool: Tool, built_m: Points) -> str:
    contact = f'friction="{layout.specimen.friction} .005 .0001" solref=".01 1" solimp=".95 .99 .001"'
    clutter = "".join(
        f'<geom {_shape_xml(thing)} contype="1" conaffinity="0" {contact}/>' for thing in layout.clutter
    )
    joints = "".join(
        f'<joint name="tool_{index}" type="slide" axis="{axis}" armature="1e4"/>'
        for index, axis in enumerate(("1 0 0", "0 1 0", "0 0 1"))
    )
    return f"""
    <mujoco>
      <option timestep="{_STEP_S}" integrator="discrete" cone="elliptic" impratio="10"
              tolerance="1e-6" noslip_iterations="3"><flag primalnoslip="enable"/></option>
      <worldbody>
        <geom type="plane" size="2 2 .1" contype="1" conaffinity="0" {contact}/>
        {clutter}
        <body name="tool" gravcomp="1">
          {joints}
          <geom type="cylinder" size="{tool.radius_m} {tool.length_m / 2}" pos="0 0 {tool.length_m / 2}"
                contype="{int(tool.kind != "gripper")}" conaffinity="0" {contact}/>
        </body>
      </worldbody>
      {layout.specimen.xml(built_m, contact)}
    </mujoco>"""


class World:
    """An object on a table, and a tool that follows the arm. Time passes only in `sleep`."""

    def __init__(self, layout: Layout, kinematics: Kinematics, tip_m: Vector, fingers: Fingers) -> None:
        self.layout, self._fingers, self._vertices_m = layout, fingers, layout.vertices_m
        self._time, self._grips = ManualClock(), kinematics.tool.kind == "gripper"
        # An arm that held the world would make a cycle, which keeps MuJoCo's memory after the episode.
        self.arm = IdealArm(kinematics, self._time, tip_m)
        # The object is made without strain and then laid down, as a real one is.
        built_m = layout.specimen.built_m(layout.vertices_m)
        self._spec = mujoco.MjSpec.from_string(_model_xml(layout, kinematics.tool, built_m))
        for flex in self._spec.flexes:
            flex.elastic3d = int(flex.dim == 3)  # The default material lets tetrahedra turn inside out.
        self._model = self._free = self._spec.compile()
        self._data = mujoco.MjData(self._model)
        self._bodies = np.array([self._model.body(f"object_{index}").id for index in range(len(built_m))])
        self._slides = self._model.jnt_qposadr[self._model.body_jntadr[self._bodies]][:, None] + np.arange(3)
        self._data.qpos[self._slides] = layout.vertices_m - built_m
        self._at_rest = self._closed = False
        self.hold: Hold | None = None
        self._past: deque[tuple[float, Points, Vector]] = deque(maxlen=32)
        self.sleep(1.5)

    def now(self) -> float:
        return self._time.now()

    def sleep(self, seconds: float) -> None:
        for _ in range(max(1, round(seconds / (_CHUNK_S)))):
            self._advance(_CHUNK_S)

    def earlier(self, lag_s: float) -> tuple[Points, Vector]:
        """The object's vertices and the tool tip, as they were `lag_s` ago."""
        _, vertices_m, tip_m = min(self._past, key=lambda past: abs(self.now() - lag_s - past[0]))
        return vertices_m, tip_m

    def _advance(self, seconds: float) -> None:
        before_m, after_m = self.arm.tip_at(self.now()), self.arm.tip_at(self.now() + seconds)
        self._work_fingers(before_m)
        self._time.sleep(seconds)
        top_m = self._vertices_m[:, 2].max() + 2 * self.layout.specimen.radius_m
        touches = self.hold if self._grips else min(before_m[2], after_m[2]) <= top_m
        if touches or not self._at_rest:
            self._data.qpos[:3], self._data.qvel[:3] = before_m, (after_m - before_m) / seconds
            mujoco.mj_step(self._model, self._data, round(seconds / self._model.opt.timestep))
            if self._data.warning.number.any():
                raise RigFault("the simulation diverged; try a softer or thinner object")
            vertices_m = self._data.xpos[self._bodies]
            self._at_rest = bool(np.abs(vertices_m - self._vertices_m).max() < _AT_REST_M_S * seconds)
            self._at_rest &= self.hold is None
            self._vertices_m = vertices_m
        self._past.append((self.now(), self._vertices_m, after_m))

    def _work_fingers(self, tip_m: Vector) -> None:
        was_closed, self._closed = self._closed, self.arm.grasping_at(self.now())
        if self._closed and not was_closed and (hold := self._fingers(self._vertices_m, tip_m)):
            self.hold = hold
            self._switch_to(self._holding(hold))
        elif self.hold and (not self._closed or self.hold.slips(tip_m)):
            self.hold = None
            self._switch_to(self._free)

    def _holding(self, hold: Hold) -> mujoco.MjModel:
        """A site lies between vertices, so on each axis a tendon ties their blend to the tool."""
        spec, qpos = self._spec.copy(), self._data.qpos
        for layer, (corners, weights) in enumerate(zip(*hold.sites, strict=True)):
            for axis in range(3):
                tendon = spec.add_tendon(name=f"hold_{layer}_{axis}")
                tendon.wrap_joint(f"tool_{axis}", -1.0)
                for corner, weight in zip(corners[weights > 0], weights[weights > 0], strict=True):
                    joint = spec.body(f"object_{corner}").joints[axis]
                    joint.name = f"object_{corner}_{axis}"
                    tendon.wrap_joint(joint.name, weight)
                tie = spec.add_equality(type=mujoco.mjtEq.mjEQ_TENDON, name1=tendon.name)
                tie.data[:2] = weights @ qpos[self._slides[corners, axis]] - hold.began_m[axis], 0
                tie.solref, tie.solimp[:2] = (0.005, 1), (0.999, 0.9999)
        return spec.compile()

    def _switch_to(self, model: mujoco.MjModel) -> None:
        state = np.empty(mujoco.mj_stateSize(self._model, _STATE))
        mujoco.mj_getState(self._model, self._data, state, _STATE)
        self._model, self._data = model, mujoco.MjData(model)
        mujoco.mj_setState(model, self._data, state, _STATE)
