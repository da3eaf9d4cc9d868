"""Elastic bodies of about 25 cm, as warped lattices of tetrahedra, and their fall in MuJoCo."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations

import mujoco
import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from hardware.settings import Points
from hardware.sim.specimen import numbers
from hardware.triangles import Faces

FRAMES, FRAME_S = 30, 1 / 60
_STEPS_PER_FRAME = 250
_DENSITY_KG_M3, _YOUNG_PA = 1000.0, 1.2e5

Warp = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, ...]]


def _rounded(*axes: np.ndarray) -> np.ndarray:
    """A square or a cube, drawn most of the way in to its circle or its sphere."""
    at = np.array(axes)
    return at * (0.15 + 0.85 * np.abs(at).max(0) / np.maximum(np.linalg.norm(at, axis=0), 1e-9))


def _bent(angle_rad: np.ndarray, bend_m: float, across_m: np.ndarray) -> tuple[np.ndarray, ...]:
    return (bend_m + across_m[0]) * np.sin(angle_rad), (bend_m + across_m[0]) * np.cos(angle_rad), across_m[1]


@dataclass(frozen=True)
class Body:
    """`warp` takes the cube from -1 to 1 into metres. The half with x > 0 is `ratio` times as stiff."""

    cells: tuple[int, int, int]
    warp: Warp
    kept: Callable[[np.ndarray], np.ndarray] = lambda centres: np.ones(len(centres), bool)
    ratio: float = 1.0


BODIES = {
    "apple": Body((5, 5, 5), lambda x, y, z: tuple(_rounded(x, y, z) * [[0.1], [0.1], [0.085]])),
    "torus": Body((16, 2, 2), lambda x, y, z: _bent(np.pi * x, 0.095, 0.035 * _rounded(y, z))),
    "cross": Body(
        (6, 6, 2),
        lambda x, y, z: (0.12 * x, 0.12 * y, 0.04 * z),
        lambda centres: np.abs(centres[:, :2]).min(1) < 1 / 3,
    ),
    "banana": Body((9, 3, 3), lambda x, y, z: _bent(0.8 * x, 0.17, (0.04 - 0.018 * x**2) * _rounded(y, z))),
    "pawn": Body(
        (8, 3, 3),
        lambda x, y, z: (
            0.11 * x,
            *np.interp(x, [-1, 0.25, 0.6, 1], [0.07, 0.03, 0.05, 0.03]) * _rounded(y, z),
        ),
    ),
    "two_materials": Body((6, 4, 4), lambda x, y, z: (0.11 * x, 0.06 * y, (0.06 - 0.015 * y) * z), ratio=4.0),
}
# Settings are chosen on these, and reported on the others.
TUNING_BODIES = {
    "wedge": Body((6, 4, 4), lambda x, y, z: (0.1 * x, *(0.06 - 0.02 * x) * np.array([y, 0.8 * z]))),
    "tube": Body((9, 3, 3), lambda x, y, z: (0.13 * x, (0.045 + 0.01 * x) * y, (0.035 - 0.012 * x) * z)),
    "ring": Body((12, 2, 2), lambda x, y, z: _bent(np.pi * x, 0.075, np.array([0.03 * y, 0.05 * z]))),
}


@dataclass(frozen=True)
class Fall:
    vertices_m: Float[np.ndarray, "frames vertices 3"]
    tetrahedra: Int[np.ndarray, "cells 4"]

    @property
    def faces(self) -> Faces:
        """Those of one tetrahedron only, facing out."""
        faces = self.tetrahedra[:, [[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]]].reshape(-1, 3)
        _, which, counts = np.unique(np.sort(faces), axis=0, return_inverse=True, return_counts=True)
        return faces[counts[which] == 1]

    def material_points(self, count: int, rng: np.random.Generator) -> Float[np.ndarray, "frames points 3"]:
        volumes = _volumes_m3(self.vertices_m[0], self.tetrahedra)
        corners = self.tetrahedra[rng.choice(len(volumes), count, p=volumes / volumes.sum())]
        return np.einsum("pc,fpcd->fpd", rng.dirichlet(np.ones(4), count), self.vertices_m[:, corners])


def _volumes_m3(vertices_m: Points, tetrahedra: np.ndarray) -> np.ndarray:
    return np.linalg.det(vertices_m[tetrahedra[:, 1:]] - vertices_m[tetrahedra[:, :1]]) / 6


def _meshed(body: Body) -> tuple[Points, np.ndarray, np.ndarray]:
    """Vertices, tetrahedra, and which of those are of the second material."""
    lows = np.argwhere(np.ones(body.cells))
    lows = lows[body.kept((2 * lows + 1) / body.cells - 1)]
    paths = np.array([np.cumsum([[0, 0, 0], *order], 0) for order in permutations(np.eye(3, dtype=int))])
    corners = (2 * (lows[:, None, None] + paths) / body.cells - 1).reshape(-1, 3)
    vertices_m, cells = np.unique(
        np.transpose(body.warp(*corners.T)).round(6) + 0, axis=0, return_inverse=True
    )
    cells = cells.reshape(-1, 4)
    inverted = _volumes_m3(vertices_m, cells) < 0
    cells[inverted] = cells[inverted][:, [0, 2, 1, 3]]
    return vertices_m - vertices_m.mean(0), cells, corners[:, 0].reshape(-1, 4).mean(1) > 0


def fall(body: Body, rng: np.random.Generator) -> Fall:
    """Let go, tilted, 9 to 14 cm above the floor."""
    vertices_m, cells, second = _meshed(body)
    angles_rad = rng.uniform([-0.4, -0.4, -np.pi], [0.4, 0.4, np.pi])
    vertices_m = Rotation.from_euler("xyz", angles_rad).apply(vertices_m)
    vertices_m[:, 2] += rng.uniform(0.09, 0.14) - vertices_m[:, 2].min()
    model = mujoco.MjModel.from_xml_string(_xml(vertices_m, cells, second, body.ratio))
    data, frames_m = mujoco.MjData(model), []
    for _ in range(FRAMES):
        frames_m.append(vertices_m + data.qpos.reshape(-1, 3))
        mujoco.mj_step(model, data, _STEPS_PER_FRAME)
    assert not data.warning.number.any(), "the simulation diverged"
    return Fall(np.array(frames_m), cells)


def _xml(vertices_m: Points, cells: np.ndarray, second: np.ndarray, ratio: float) -> str:
    masses_kg = np.bincount(cells.ravel(), np.repeat(_volumes_m3(vertices_m, cells), 4)) * _DENSITY_KG_M3 / 4
    joints = "".join(f'<joint type="slide" axis="{numbers(axis)}"/>' for axis in np.eye(3))
    bodies = "".join(
        f'<body name="v{index}" pos="{numbers(at_m)}">{joints}'
        f'<inertial pos="0 0 0" mass="{mass_kg}" diaginertia="1e-9 1e-9 1e-9"/></body>'
        for index, (at_m, mass_kg) in enumerate(zip(vertices_m, masses_kg, strict=True))
    )
    contact, flexes = 'friction="0.6" solref=".002 1"', ""
    for chosen, young_pa in ((~second, _YOUNG_PA), (second, ratio * _YOUNG_PA)):
        used, elements = np.unique(cells[chosen], return_inverse=True)
        flexes += f"""
        <flex dim="3" radius="0.0005" element="{numbers(elements)}" body="{" ".join(f"v{i}" for i in used)}">
          <elasticity young="{young_pa}" poisson=".3" damping="1e-4"/>
          <contact selfcollide="none" contype="0" {contact}/>
        </flex>"""
    return f"""
    <mujoco>
      <option timestep="{FRAME_S / _STEPS_PER_FRAME}" integrator="Euler" solver="CG"/>
      <worldbody><geom type="plane" size="2 2 .1" conaffinity="0" {contact}/>{bodies}</worldbody>
      <deformable>{flexes}</deformable>
    </mujoco>"""
