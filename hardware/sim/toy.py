"""Simulated plush toys: stuffed outlines, made of tetrahedra."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy.ndimage import distance_transform_edt, gaussian_filter, map_coordinates

from hardware.settings import Box, Points
from hardware.sim.meshes import Mesh, shaded
from hardware.sim.specimen import blotches, lay_anywhere, numbers
from hardware.transforms import unit
from hardware.triangles import Faces, Sites, even_sites, fill_outline, refine, rim_edges, vertex_normals

# Each outline is a union of strokes: x and y of the two ends, and the radius, in metres at 20 cm.
OUTLINES = {
    "bear": [
        (-0.025, 0, 0.005, 0, 0.043),
        (0.063, 0, 0.064, 0, 0.036),
        (0.015, -0.062, 0.015, 0.062, 0.02),
        (-0.03, 0.01, -0.078, 0.038, 0.022),
        (-0.03, -0.01, -0.078, -0.038, 0.022),
    ],
    "fish": [(0.05, 0, 0.0, 0, 0.05), (0, 0, -0.06, 0, 0.026), (-0.08, -0.036, -0.08, 0.036, 0.02)],
    "duck": [
        (-0.055, -0.02, 0.0, -0.02, 0.046),
        (0.0, 0, 0.04, 0.05, 0.032),
        (0.04, 0.055, 0.08, 0.05, 0.02),
    ],
    "dog": [
        (-0.06, 0, 0.035, 0, 0.036),
        (0.045, 0.03, 0.072, 0.036, 0.029),
        (-0.065, 0, -0.072, -0.055, 0.021),
        (0.03, 0, 0.036, -0.055, 0.021),
    ],
    "whale": [(0.05, 0, 0.01, 0, 0.05), (0.01, -0.01, -0.06, -0.01, 0.034), (-0.06, 0, -0.078, 0.05, 0.022)],
}
_CELL_M, _HALF_CELLS = 0.002, 65
_FRONT_M = 0.025  # The head begins here.
_FUR = [[150, 85, 40], [235, 140, 50], [90, 50, 35], [245, 235, 215]]


class Stuffing(NamedTuple):
    vertices_m: Points
    tetrahedra: Int[np.ndarray, "cells 4"]
    faces: Faces
    fine: Sites
    fine_faces: Faces
    fur: Points


@cache
def _stuffing(shape: str) -> Stuffing:
    """Three layers of vertices: a flat underside, the widest outline, and a domed top."""
    grid_m = _CELL_M * np.moveaxis(np.mgrid[-_HALF_CELLS:_HALF_CELLS, -_HALF_CELLS:_HALF_CELLS], 0, -1)
    covered = np.zeros(grid_m.shape[:2], bool)
    for *ends, radius_m in OUTLINES[shape]:
        line_m = np.linspace(ends[:2], ends[2:], 30)
        covered |= np.linalg.norm(grid_m[:, :, None] - line_m, axis=-1).min(-1) < radius_m
    covered = gaussian_filter(covered.astype(float), 2) > 0.5
    flat_m, faces = fill_outline(covered, _CELL_M, 0.026)
    depth_m = gaussian_filter(distance_transform_edt(covered) - distance_transform_edt(~covered), 2) * _CELL_M
    inside_m, *inward = (
        map_coordinates(field, flat_m.T / _CELL_M, order=1) for field in (depth_m, *np.gradient(depth_m))
    )
    inset_m = flat_m + 0.004 * np.clip(1 - inside_m / 0.02, 0, 1)[:, None] * unit(np.column_stack(inward))
    top_m = 0.034 + 0.03 * np.sqrt(1 - (1 - np.clip(inside_m / 0.05, 0, 1)) ** 2) * (inside_m > 0.006)
    layers = ((inset_m, 0 * top_m), (flat_m, top_m / 2), (inset_m, top_m))
    vertices_m = np.vstack([np.column_stack([xy_m - _HALF_CELLS * _CELL_M, z_m]) for xy_m, z_m in layers])

    # Splitting every prism by the order of its vertices makes neighbours agree on their common side.
    count, (a, b, c) = len(flat_m), np.sort(faces, axis=1).T
    prisms = np.array(
        [[a, b, c, c + count], [a, b, b + count, c + count], [a, a + count, b + count, c + count]]
    )
    cells = prisms.transpose(0, 2, 1).reshape(-1, 4)
    cells = np.vstack([cells, cells + count])
    inverted = np.linalg.det(vertices_m[cells[:, 1:]] - vertices_m[cells[:, :1]]) < 0
    cells[inverted] = cells[inverted][:, [0, 2, 1, 3]]
    p, q = rim_edges(faces).T
    wall = np.vstack([np.column_stack([p, q, q + count]), np.column_stack([p, q + count, p + count])])
    skin = np.vstack([faces[:, ::-1], wall, wall + count, faces + 2 * count])
    fine, fine_faces = refine(skin, 4)
    return Stuffing(vertices_m, cells, skin, fine, fine_faces, blotches(fine.at(vertices_m), _FUR, 0.02, 3))


@dataclass(frozen=True)
class Toy:
    shape: str
    length_m: float
    stiffness_pa: float
    head_stiffness_ratio: float
    friction: float
    radius_m: float = 0.001

    @property
    def flat_m(self) -> Points:
        return _stuffing(self.shape).vertices_m * self.length_m / 0.2 + [0, 0, self.radius_m]

    def built_m(self, vertices_m: Points) -> Points:
        return self.flat_m

    def xml(self, built_m: Points, contact: str) -> str:
        """The head and the rest are two flexes that share the vertices between them."""
        stuffing, mass_kg = _stuffing(self.shape), 0.1 * (self.length_m / 0.2) ** 3 / len(built_m)
        joints = "".join(f'<joint type="slide" axis="{numbers(axis)}"/>' for axis in np.eye(3))
        inertia = f'<inertial pos="0 0 0" mass="{mass_kg}" diaginertia="1e-9 1e-9 1e-9"/>'
        bodies = "".join(
            f'<body name="object_{index}" pos="{numbers(at_m)}">{inertia}{joints}</body>'
            for index, at_m in enumerate(built_m)
        )
        in_head = stuffing.vertices_m[stuffing.tetrahedra, 0].mean(1) > _FRONT_M
        flexes = ""
        for chosen, ratio in ((~in_head, 1.0), (in_head, self.head_stiffness_ratio)):
            used, cells = np.unique(stuffing.tetrahedra[chosen], return_inverse=True)
            # The two parts touch only the table and the tool, not each other.
            flexes += f"""
            <flex dim="3" radius="{self.radius_m}" element="{numbers(cells)}"
                  body="{" ".join(f"object_{index}" for index in used)}">
              <elasticity young="{ratio * self.stiffness_pa}" poisson=".2" damping=".02"/>
              <contact selfcollide="none" contype="0" {contact}/>
            </flex>"""
        return f"""<option solver="CG" iterations="200"/>
            <worldbody>{bodies}</worldbody><deformable>{flexes}</deformable>"""

    def random_pose(self, workspace: Box, rng: np.random.Generator) -> Points:
        return lay_anywhere(self.flat_m, workspace, rng)

    def symmetries(self) -> Int[np.ndarray, "ways vertices"]:
        return np.arange(len(self.flat_m))[None]

    def grips(self) -> Sites:
        return _stuffing(self.shape).fine

    def surface(self, vertices_m: Points, count: int, rng: np.random.Generator | None = None) -> Points:
        sites = even_sites(self.flat_m, _stuffing(self.shape).faces, 21 * count if rng else count)
        return (sites.take(rng.permutation(21 * count)[:count]) if rng else sites).at(vertices_m)

    def mesh(self, vertices_m: Points) -> Mesh:
        stuffing = _stuffing(self.shape)
        normals = stuffing.fine.at(vertex_normals(vertices_m, stuffing.faces))
        return shaded(stuffing.fine.at(vertices_m), normals, stuffing.fur, stuffing.fine_faces)
