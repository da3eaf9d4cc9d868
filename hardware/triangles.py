"""Triangle meshes, and points that keep their place on one as it deforms."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array
from scipy.spatial import Delaunay

from hardware.arrays import Array, beside, library, rows_of
from hardware.settings import Points
from hardware.transforms import unit
from hardware.tube import arc_lengths, resample

Faces = Int[np.ndarray, "faces 3"]
Flat = Float[np.ndarray, "points 2"]

_LATTICE = np.array([0.7548776662, 0.5698402910])  # The steps of the plane's most even sequence.


class Sites(NamedTuple):
    """Material points, each a blend of three vertices."""

    corners: Int[np.ndarray, "sites 3"]
    weights: Float[np.ndarray, "sites 3"]

    def at(self, values: Float[np.ndarray, "vertices d"]) -> Float[np.ndarray, "sites d"]:
        if not isinstance(values, np.ndarray):
            return (self.weights[..., None] * values[self.corners]).sum(1)
        starts = self.corners.shape[1] * np.arange(len(self.corners) + 1)
        return (
            csr_array((self.weights.ravel(), self.corners.ravel(), starts), (len(starts) - 1, len(values)))
            @ values
        )

    def take(self, rows: np.ndarray) -> "Sites":
        return Sites(rows_of(self.corners, rows), rows_of(self.weights, rows))

    def beside(self, model: Array) -> "Sites":
        return Sites(beside(model, self.corners), beside(model, self.weights))


def area_vectors(vertices_m: Points, faces: Faces) -> Float[np.ndarray, "faces 3"]:
    a, b, c = (vertices_m[corner] for corner in faces.T)
    return library(a).linalg.cross(b - a, c - a) / 2


def area_m2(vertices_m: Points, faces: Faces) -> float:
    return float(np.linalg.norm(area_vectors(vertices_m, faces), axis=1).sum())


def vertex_normals(vertices_m: Points, faces: Faces) -> Points:
    xp, corners = library(vertices_m), faces.T.ravel()
    columns = xp.tile(area_vectors(vertices_m, faces).T, (1, 3))
    return unit(xp.column_stack([xp.bincount(corners, column, len(vertices_m)) for column in columns]))


def even_sites(vertices_m: Points, faces: Faces, count: int) -> Sites:
    """Sites spread evenly by area."""
    areas = np.cumsum(np.linalg.norm(area_vectors(vertices_m, faces), axis=1))
    index = np.arange(count) + 0.5
    u, v = (np.outer(index, _LATTICE) % 1).T
    weights = np.column_stack([1 - np.sqrt(u), np.sqrt(u) * (1 - v), np.sqrt(u) * v])
    return Sites(faces[np.searchsorted(areas, index / count * areas[-1])], weights)


def refine(faces: Faces, parts: int) -> tuple[Sites, Faces]:
    """A finer mesh, with every edge cut into `parts`."""
    cells = [(i, j) for i in range(parts + 1) for j in range(parts + 1 - i)]
    number = {cell: index for index, cell in enumerate(cells)}
    upright = [((i, j), (i + 1, j), (i, j + 1)) for i, j in cells if i + j < parts]
    inverted = [((i + 1, j), (i + 1, j + 1), (i, j + 1)) for i, j in cells if i + j < parts - 1]
    within = np.array([[number[cell] for cell in small] for small in upright + inverted])
    shares = np.tile([[parts - i - j, i, j] for i, j in cells], (len(faces), 1))
    corners = np.repeat(faces, len(cells), axis=0)
    # Neighbouring faces describe the sites on their common edge alike, once sorted.
    keys = np.sort(np.where(shares > 0, corners * (parts + 1) + shares, -1), axis=1)
    _, first, merged = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    fine = merged.reshape(len(faces), -1)[:, within].reshape(-1, 3)
    return Sites(corners[first], shares[first] / parts), fine


def directed_edges(faces: Faces) -> Int[np.ndarray, "edges 2"]:
    return faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


def rim_edges(faces: Faces) -> Int[np.ndarray, "edges 2"]:
    """The edges that only one face has, in that face's direction."""
    edges = directed_edges(faces)
    _, which, counts = np.unique(np.sort(edges, axis=1), axis=0, return_inverse=True, return_counts=True)
    return edges[counts[which] == 1]


def fill_outline(covered: Bool[np.ndarray, "x y"], cell_m: float, spacing_m: float) -> tuple[Flat, Faces]:
    """Triangles of about `spacing_m`, facing up, over the largest region of a grid. The rim comes first."""
    contours = cv2.findContours(covered.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    contour = max(contours, key=cv2.contourArea)
    cells = contour[:, 0]
    # The rim keeps the outline's corners, and is cut evenly between them.
    corners = cv2.approxPolyDP(contour, spacing_m / 6 / cell_m, True)[:, 0]
    cuts = np.sort([(cells == corner).all(1).argmax() for corner in corners])
    loop_m = cell_m * np.vstack([cells, cells])[:, ::-1]
    rim = []
    for begin, end in zip(cuts, [*cuts[1:], cuts[0] + len(cells)], strict=True):
        side_m = loop_m[np.r_[begin:end:4, end]]
        if (length_m := arc_lengths(side_m)[-1]) > spacing_m / 3:
            rim.append(resample(side_m, max(round(length_m / spacing_m), 1) + 1)[:-1])

    def depth_m(points_m: Flat) -> Float[np.ndarray, " points"]:
        return cell_m * np.array([cv2.pointPolygonTest(contour, (y, x), True) for x, y in points_m / cell_m])

    reach = int(max(covered.shape) * cell_m / spacing_m / 0.866) + 1
    rows, columns = np.mgrid[:reach, :reach].reshape(2, -1)
    lattice_m = spacing_m * np.column_stack([columns + rows % 2 / 2, 0.866 * rows])
    flat_m = np.vstack([*rim, lattice_m[depth_m(lattice_m) > 0.5 * spacing_m]])
    faces = Delaunay(flat_m).simplices.astype(np.int64)
    faces = faces[depth_m(flat_m[faces].mean(1)) > spacing_m / 12]
    used, faces = np.unique(faces, return_inverse=True)
    return flat_m[used], faces.reshape(-1, 3)
