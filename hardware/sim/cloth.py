"""A simulated square of woven cloth, printed differently on its two sides."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from jaxtyping import Int

from hardware.settings import Box, Points
from hardware.sim.meshes import Mesh, shaded
from hardware.sim.specimen import blotches, lay_anywhere, numbers
from hardware.triangles import Faces, Sites, even_sites, refine, vertex_normals

_SIDE = 13
_KG_M2 = 0.33
_THREADS_N_M = 60.0
_FRONT = [[40, 80, 170], [235, 235, 230], [200, 60, 60], [40, 150, 130]]
_BACK = [[120, 70, 160], [150, 200, 235], [60, 60, 80]]


@cache
def _grid() -> tuple[np.ndarray, Faces, Sites, Faces]:
    """A unit square, and a finer mesh to draw. The diagonals alternate, so that no fold is favoured."""
    index = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
    cells = np.stack([index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]], -1).reshape(-1, 4)
    cells = np.where(cells[:, :1] % 2, np.roll(cells, 1, axis=1), cells)
    faces = cells[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return np.mgrid[:_SIDE, :_SIDE].reshape(2, -1).T / (_SIDE - 1), faces, *refine(faces, 4)


@dataclass(frozen=True)
class Cloth:
    """`stiffness_pa` is that of a sheet of 1 mm in bending and shear. The threads hardly stretch."""

    side_m: float
    stiffness_pa: float
    friction: float
    radius_m: float = 0.002

    @cached_property
    def flat_m(self) -> Points:
        return np.column_stack([self.side_m * (_grid()[0] - 0.5), np.full(_SIDE**2, self.radius_m)])

    def built_m(self, vertices_m: Points) -> Points:
        return self.flat_m

    def xml(self, built_m: Points, contact: str) -> str:
        sheet_n_m = 0.001 * self.stiffness_pa
        threads_n_m = max(_THREADS_N_M, sheet_n_m)
        thickness_m = 0.001 * (sheet_n_m / threads_n_m) ** 0.5
        return f"""
        <option solver="CG" iterations="200"/>
        <worldbody>
          <flexcomp name="object" type="direct" dim="2" radius="{self.radius_m}"
                    mass="{_KG_M2 * self.side_m**2}" point="{numbers(built_m)}"
                    element="{numbers(_grid()[1])}" texcoord="{numbers(_grid()[0])}">
            <elasticity young="{threads_n_m / thickness_m}" shear="{sheet_n_m / 2 / thickness_m}" poisson="0"
                        thickness="{thickness_m}" elastic2d="both" damping=".01"/>
            <contact selfcollide="auto" {contact}/>
          </flexcomp>
        </worldbody>"""

    def random_pose(self, workspace: Box, rng: np.random.Generator) -> Points:
        return lay_anywhere(self.flat_m, workspace, rng)

    def symmetries(self) -> Int[np.ndarray, "ways vertices"]:
        order = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
        return np.array([np.rot90(index, turns).ravel() for index in (order, order.T) for turns in range(4)])

    def grips(self) -> Sites:
        return _grid()[2]

    def surface(self, vertices_m: Points, count: int, rng: np.random.Generator | None = None) -> Points:
        """Points lie on the two sides in turn."""
        faces = _grid()[1]
        sites = even_sites(self.flat_m, faces, 21 * count if rng else count)
        rows = rng.permutation(21 * count)[:count] if rng else np.arange(count)
        sites, sides = sites.take(rows), 1 - 2 * (rows[:, None] % 2)
        return sites.at(vertices_m) + sides * self.radius_m * sites.at(vertex_normals(vertices_m, faces))

    @cached_property
    def _prints(self) -> Points:
        rest_m = _grid()[2].at(self.flat_m)
        return np.vstack([blotches(rest_m, _FRONT, 0.022, 1), blotches(rest_m, _BACK, 0.028, 2)])

    def mesh(self, vertices_m: Points) -> Mesh:
        _, faces, fine, fine_faces = _grid()
        middle_m, normals = fine.at(vertices_m), fine.at(vertex_normals(vertices_m, faces))
        both = np.vstack([normals, -normals])
        sides_m = np.vstack([middle_m, middle_m]) + self.radius_m * both
        return shaded(sides_m, both, self._prints, np.vstack([fine_faces, fine_faces + len(middle_m)]))
