"""A cloth or a toy as the tracker holds it: a triangle mesh whose vertices are the control nodes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import laplacian

from hardware.settings import Points
from hardware.triangles import (
    Faces,
    Sites,
    area_m2,
    directed_edges,
    even_sites,
    refine,
    rim_edges,
    vertex_normals,
)

_FINE_M = 0.005


@dataclass(frozen=True, eq=False)
class Form:
    """The rest shape. A sheet is its middle surface, `half_thickness_m` from each side; a solid is closed."""

    rest_m: Points
    faces: Faces
    half_thickness_m: float
    _sites: dict[int, Sites] = field(default_factory=dict, repr=False)

    @cached_property
    def is_sheet(self) -> bool:
        return len(rim_edges(self.faces)) > 0

    @cached_property
    def fine(self) -> tuple[Sites, Faces]:
        """A mesh that is fine enough to carry the object's print."""
        edge_m = np.linalg.norm(self.rest_m[self.faces[:, 0]] - self.rest_m[self.faces[:, 1]], axis=1)
        return refine(self.faces, max(1, round(float(np.median(edge_m)) / _FINE_M)))

    @cached_property
    def area_m2(self) -> float:
        return area_m2(self.rest_m, self.faces)

    def sites(self, count: int) -> Sites:
        if count not in self._sites:
            self._sites[count] = even_sites(self.rest_m, self.faces, count)
        return self._sites[count]


@dataclass(frozen=True)
class Body:
    form: Form
    nodes_m: Points

    @property
    def size(self) -> str:
        flat_m = self.form.rest_m[:, :2] - self.form.rest_m[:, :2].mean(0)
        turns = np.exp(1j * np.linspace(0, np.pi / 2, 90))[:, None] * (flat_m @ [1, 1j])
        sides_m = np.stack([np.ptp(turns.real, axis=1), np.ptp(turns.imag, axis=1)], 1)
        short_m, long_m = np.sort(sides_m[sides_m.prod(1).argmin()])
        return f"{1000 * long_m:.0f} × {1000 * short_m:.0f} mm"

    @property
    def at_rest(self) -> "Body":
        return Body(self.form, self.form.rest_m)

    def carried(self, shifts_m: Points) -> "Body":
        """The body whose surface points have moved most nearly by these shifts."""
        sites, blend = self.form.sites(len(shifts_m)), np.zeros((len(shifts_m), len(self.nodes_m)))
        np.put_along_axis(blend, sites.corners, sites.weights, 1)
        edges = directed_edges(self.form.faces)
        stiffness = laplacian(coo_array((np.ones(len(edges)), tuple(edges.T))), symmetrized=True).toarray()
        return Body(
            self.form, self.nodes_m + np.linalg.solve(blend.T @ blend + 0.01 * stiffness, blend.T @ shifts_m)
        )

    def normals(self) -> Points:
        return vertex_normals(self.nodes_m, self.form.faces)

    def surface(self, count: int) -> Points:
        """On a sheet, points lie on the two sides in turn."""
        sites, sides = self.form.sites(count), 1 - 2 * (np.arange(count)[:, None] % 2)
        return sites.at(self.nodes_m) + sides * self.form.half_thickness_m * sites.at(self.normals())
