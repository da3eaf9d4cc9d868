"""What simulated fingers take when they close, and when they lose it."""

from dataclasses import dataclass

import numpy as np

from hardware.settings import Points
from hardware.sim.settings import GripperSettings
from hardware.sim.specimen import Specimen
from hardware.transforms import Vector
from hardware.triangles import Sites

_REACH_M = 0.008  # Beyond the object's edge.
_LAYERS_APART_M = 0.05
_SLIP_AFTER_M = (0.03, 0.2)


@dataclass(frozen=True)
class Hold:
    """One site for each layer between the fingers. They slip once the tip is `slip_m` from `began_m`."""

    sites: Sites
    began_m: Vector
    slip_m: float

    def slips(self, tip_m: Vector) -> bool:
        return bool(np.linalg.norm(tip_m - self.began_m) > self.slip_m)


def close_on(
    specimen: Specimen, vertices_m: Points, tip_m: Vector, settings: GripperSettings, rng: np.random.Generator
) -> Hold | None:
    """The fingers take every layer that they have come down beside. None if they miss."""
    sites = specimen.grips()
    places_m, rest_m = sites.at(vertices_m), sites.at(specimen.built_m(vertices_m))
    aside_m = np.linalg.norm(places_m[:, :2] - tip_m[:2], axis=1)
    caught = (aside_m < _REACH_M + specimen.radius_m) & (places_m[:, 2] + specimen.radius_m > tip_m[2])
    taken = []
    while caught.any():
        taken.append(np.where(caught, aside_m, np.inf).argmin())
        caught &= np.linalg.norm(rest_m - rest_m[taken[-1]], axis=1) > _LAYERS_APART_M
    misses, slips = rng.random(2) < [settings.miss_share, settings.slip_share]
    if misses or not taken:
        return None
    return Hold(sites.take(np.array(taken)), tip_m, rng.uniform(*_SLIP_AFTER_M) if slips else np.inf)
