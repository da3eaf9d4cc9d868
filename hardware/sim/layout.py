"""What lies on the simulated table at the start."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hardware.settings import Box, Points
from hardware.sim.specimen import Specimen
from hardware.sim.thing import Thing

_CLEAR_M = 0.06


@dataclass(frozen=True)
class Layout:
    specimen: Specimen
    vertices_m: Points
    clutter: tuple[Thing, ...] = ()

    @classmethod
    def random(cls, specimen: Specimen, things: int, workspace: Box, rng: np.random.Generator) -> Self:
        vertices_m, clutter = specimen.random_pose(workspace, rng), list[Thing]()
        for _ in range(200 * things):
            position_m = rng.uniform(*workspace.corners[:, :2])
            thing = Thing(
                position_m,
                rng.uniform(0.015, 0.03),
                rng.uniform(0.025, 0.06),
                rng.random() < 0.5,
                rng.uniform(30, 230, 3),
            )
            others_m = np.reshape([other.position_m for other in clutter], (-1, 2))
            if (
                len(clutter) < things
                and thing.gap_m(np.vstack([vertices_m[:, :2], others_m])) > _CLEAR_M + specimen.radius_m
            ):
                clutter.append(thing)
        if len(clutter) < things:
            raise ValueError(f"the workspace has no room for {things} pieces of clutter beside the object")
        return cls(specimen, vertices_m, tuple(clutter))

    def has_room_for(self, vertices_m: Points) -> bool:
        return all(thing.gap_m(vertices_m) > _CLEAR_M + self.specimen.radius_m for thing in self.clutter)
