"""What the cell needs of a simulated object."""

from typing import Protocol

import numpy as np
from jaxtyping import Int

from hardware.settings import Box, Points
from hardware.sim.meshes import Mesh
from hardware.transforms import apply, rigid
from hardware.triangles import Sites

_BORDER_M = 0.02


class Specimen(Protocol):
    @property
    def friction(self) -> float: ...

    @property
    def radius_m(self) -> float:
        """How far the surface stands out from the vertices."""

    def built_m(self, vertices_m: Points) -> Points:
        """Where the vertices are with no strain."""

    def xml(self, built_m: Points, contact: str) -> str:
        """Sections of a MuJoCo model, in which vertex i is the body `object_i`."""

    def random_pose(self, workspace: Box, rng: np.random.Generator) -> Points: ...

    def symmetries(self) -> Int[np.ndarray, "ways vertices"]:
        """The orders of the vertices that give the same shape."""

    def grips(self) -> Sites:
        """The places by which fingers can take it."""

    def surface(self, vertices_m: Points, count: int, rng: np.random.Generator | None = None) -> Points:
        """Material points: evenly spread and the same ones every time, or drawn at random."""

    def mesh(self, vertices_m: Points) -> Mesh: ...


def numbers(values: np.ndarray) -> str:
    return " ".join(map(str, values.ravel()))


def lay_anywhere(vertices_m: Points, workspace: Box, rng: np.random.Generator) -> Points:
    """The same shape, turned and moved at random inside the workspace."""
    low, high = workspace.corners[:, :2] + [[_BORDER_M], [-_BORDER_M]]
    for _ in range(1000):
        turned_m = apply(rigid(np.array([0, 0, rng.uniform(-np.pi, np.pi)]), np.zeros(3)), vertices_m)
        if ((room := high - low - np.ptp(turned_m[:, :2], axis=0)) > 0).all():
            turned_m[:, :2] += low - turned_m[:, :2].min(0) + rng.uniform(0, room)
            return turned_m
    raise ValueError(f"an object of {np.ptp(vertices_m, axis=0).max():.2f} m does not fit into the workspace")


def blotches(rest_m: Points, colours: list[list[int]], size_m: float, seed: int) -> Points:
    """A print of irregular patches, as the colour of each point."""
    rng = np.random.default_rng(seed)
    waves = rng.normal(0, 2 / size_m, (len(colours), 12, 3))
    fields = np.sin(np.einsum("pd,cwd->pcw", rest_m, waves) + rng.uniform(0, 7, waves.shape[:2])).sum(-1)
    shares = np.exp(1.5 * fields)
    return shares / shares.sum(1, keepdims=True) @ np.array(colours)
