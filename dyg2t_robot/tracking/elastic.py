"""Gauss-Newton steps on a mesh's nodes, under pulls of any origin and the mesh's own stiffness."""

import numpy as np
from jaxtyping import Float
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import KDTree

from dyg2t_robot.tracking.body import Form
from dyg2t_robot.tracking.pulls import Pull, runs, stepped
from hardware.arrays import Array, beside, lengths, library
from hardware.settings import Points
from hardware.triangles import Sites, directed_edges

_SOLID_LINKS = 16
# A sheet that seems to shrink has wrinkles that are finer than the mesh.
_SHRINKING = 0.15
_BEND_KEPT = 0.85


class Elastic:
    """Links keep their rest lengths, and a sheet's hinges their last bends."""

    def __init__(self, form: Form, model: Array) -> None:
        """It will be given arrays of `model`'s kind."""
        self._sheet, rest_m, count = form.is_sheet, form.rest_m, len(form.rest_m)
        pairs = directed_edges(form.faces)
        if not self._sheet:
            nearest = KDTree(rest_m).query(rest_m, range(2, _SOLID_LINKS + 2))[1]
            above = KDTree(rest_m[:, :2]).query(rest_m[:, :2], range(1, 5))[1]
            others = np.hstack([nearest, above])
            pairs = np.vstack(
                [pairs, np.column_stack([np.arange(others.size) // others.shape[1], others.ravel()])]
            )
        links = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)
        spans = Sites(links, np.tile([1.0, -1.0], (len(links), 1)))
        hinges = _hinges(form) if self._sheet else Sites(np.zeros((0, 4), int), np.zeros((0, 4)))
        coupled = np.vstack([links, hinges.corners[:, 2:]])
        graph = coo_array((np.ones(len(coupled)), tuple(coupled.T)), shape=(count, count))
        self._place = np.argsort(reverse_cuthill_mckee((graph + graph.T).tocsr(), True))
        self._reach = int(np.ptp(self._place[coupled], axis=1).max())
        self._spans, self._hinges = spans.beside(model), hinges.beside(model)
        self._lengths_m = beside(model, lengths(spans.at(rest_m)))
        self.nodes = runs(beside(model, rest_m), 1.0)

    def bending(self, before_m: Points, weight: float) -> Pull:
        return Pull.on(self._hinges, _BEND_KEPT * self._hinges.at(before_m), weight)

    def settle(self, nodes_m: Points, pulls: list[Pull], stretch: float, steps: int) -> Points:
        for _ in range(steps):
            nodes_m = stepped(nodes_m, [self._stretching(nodes_m, stretch), *pulls], self._place, self._reach)
        return nodes_m

    def compute_strains(self, nodes_m: Points) -> Float[np.ndarray, " links"]:
        """Return each link's relative elongation."""
        return lengths(self._spans.at(nodes_m)) / self._lengths_m - 1

    def _stretching(self, nodes_m: Points, weight: float) -> Pull:
        spans_m = self._spans.at(nodes_m)
        lengths_m = lengths(spans_m) + 1e-9
        direction, strain = spans_m / lengths_m[:, None], 1 - self._lengths_m / lengths_m
        along = weight * library(strain).where(strain < 0, _SHRINKING, 1.0) if self._sheet else weight
        # A taut link also resists turning, and a little of that everywhere keeps steps from overshooting.
        across = along * (strain.clip(min=0) + 0.01)
        return Pull.on(self._spans, direction * self._lengths_m[:, None], across, along, direction)


def _hinges(form: Form) -> Sites:
    """For each inner edge, the blend of its ends and its two wings that is zero while they lie flat."""
    edges, wings = np.sort(directed_edges(form.faces), axis=1), form.faces[:, [2, 0, 1]].ravel()
    order = np.lexsort(edges.T)
    twin = (edges[order[:-1]] == edges[order[1:]]).all(1)
    first, second = order[:-1][twin], order[1:][twin]
    corners = np.column_stack([edges[first], wings[first], wings[second]])
    flat_m = form.rest_m[corners][..., :2]
    affine = np.concatenate([flat_m - flat_m[:, :1], np.ones_like(flat_m[..., :1])], -1)
    return Sites(corners, 2 * np.linalg.svd(affine)[0][..., 3])
