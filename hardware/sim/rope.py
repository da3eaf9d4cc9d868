"""Simulated ropes: their properties, their looks, and random shapes for them to lie in."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from hardware.settings import Box, Points
from hardware.sim.meshes import Mesh, Rgb, rope_mesh
from hardware.sim.specimen import numbers
from hardware.triangles import Sites
from hardware.tube import arc_lengths, even_coordinates, tube_surface

_DENSITY_KG_M3 = 550.0


@dataclass(frozen=True)
class Rope:
    length_m: float
    thickness_m: float
    stiffness_pa: float
    friction: float
    plain_rgb: Rgb | None = None

    @property
    def radius_m(self) -> float:
        return self.thickness_m / 2

    @property
    def vertices(self) -> int:
        # Segments shorter than the thickness would collide with their second neighbours.
        return int((self.length_m - self.thickness_m) / max(0.0185, 1.15 * self.thickness_m)) + 1

    def built_m(self, vertices_m: Points) -> Points:
        return np.outer(arc_lengths(vertices_m), [1.0, 0.0, 0.0])

    def xml(self, built_m: Points, contact: str) -> str:
        return f"""
        <worldbody>
          <flexcomp name="object" type="direct" dim="1" radius="{self.radius_m}" point="{numbers(built_m)}"
                    mass="{_DENSITY_KG_M3 * np.pi * self.radius_m**2 * self.length_m}">
            <edge equality="true" solref=".005 1" solimp=".99 .999 .001"/>
            <elasticity young="{self.stiffness_pa}" damping=".02" yield=".005" section="circle"/>
            <contact condim="6" selfcollide="auto" {contact}/>
          </flexcomp>
        </worldbody>"""

    def symmetries(self) -> Int[np.ndarray, "ways vertices"]:
        return np.array([np.arange(self.vertices), np.arange(self.vertices)[::-1]])

    def grips(self) -> Sites:
        first, share = np.divmod(np.arange(0, self.vertices - 1, 0.1), 1)
        corners = first.astype(int)[:, None] + [0, 1, 1]
        return Sites(corners, np.column_stack([1 - share, share, 0 * share]))

    def surface(self, vertices_m: Points, count: int, rng: np.random.Generator | None = None) -> Points:
        places = rng.uniform(0, [1, 2 * np.pi], (count, 2)) if rng else even_coordinates(count)
        return tube_surface(vertices_m, self.radius_m, places)

    def mesh(self, vertices_m: Points) -> Mesh:
        return rope_mesh(vertices_m, self.radius_m, self.plain_rgb)

    def random_pose(self, workspace: Box, rng: np.random.Generator) -> Points:
        """A smooth curve inside the workspace that keeps clear of itself."""
        along = np.linspace(0, 1, self.vertices - 1)
        segment_m = (self.length_m - self.thickness_m) / len(along)
        low, high = workspace.corners[:, :2] + np.array([[1], [-1]]) * (0.035 + self.radius_m)
        for _ in range(1000):
            bends = rng.normal(0, [0.8, 0.5, 0.25]) @ np.cos(np.pi * np.outer([1, 2, 3], along))
            heading = rng.uniform(0, 2 * np.pi) + bends
            steps = segment_m * np.column_stack([np.cos(heading), np.sin(heading)])
            line = np.cumsum(np.vstack([np.zeros(2), steps]), axis=0)
            room = (high - low) - np.ptp(line, axis=0)
            first, second = np.triu_indices(len(line), int(0.15 / segment_m) + 1)
            apart_m = np.linalg.norm(line[first] - line[second], axis=1)
            if (room > 0).all() and (apart_m > self.thickness_m + 0.05).all():
                line += low - line.min(0) + rng.uniform(0, room)
                return np.column_stack([line, np.full(len(line), self.radius_m)])
        raise ValueError(f"a rope of {self.length_m:.2f} m does not fit into the workspace")
