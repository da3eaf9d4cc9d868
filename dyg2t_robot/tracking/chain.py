"""A rope as a chain of control nodes, and how one is first found in a cloud."""

from dataclasses import dataclass

import numpy as np

from dyg2t_robot.perception.centre_line import CentreLine, trace
from dyg2t_robot.perception.clouds import clusters, without_haze
from dyg2t_robot.settings import TrackSettings
from dyg2t_robot.tracking.registration import match
from dyg2t_robot.tracking.rope.tube_fit import HAZE_RADIUS_M, MIN_LENGTH_M, MIN_RADIUS_M, fit_tube
from hardware.arrays import beside, library, on_host
from hardware.settings import Points
from hardware.tube import arc_lengths, even_coordinates, tube_surface

_GAP_M = 0.04
_ON_SURFACE_M = 0.005


@dataclass(frozen=True)
class Chain:
    nodes_m: Points
    radius_m: float

    @property
    def length_m(self) -> float:
        """From tip to tip."""
        return float(arc_lengths(self.nodes_m)[-1]) + 2 * self.radius_m

    @property
    def size(self) -> str:
        return f"{1000 * self.length_m:.0f} × {2000 * self.radius_m:.0f} mm"

    @property
    def at_rest(self) -> "Chain":
        """Straight, so that parts which touch are not taken for neighbours."""
        along_m = arc_lengths(self.nodes_m)
        return Chain(np.column_stack(np.broadcast_arrays(along_m, 0.0, self.radius_m)), self.radius_m)

    def surface(self, count: int) -> Points:
        """Material points over the whole surface, the underside included."""
        return tube_surface(self.nodes_m, self.radius_m, even_coordinates(count))

    def agreement(self, cloud_m: Points, filled: bool = False) -> tuple[float, float]:
        """The share of the chain that the cloud shows, and the share of nearby points that it explains."""
        found = match(cloud_m, beside(cloud_m, self.nodes_m))
        off_m = (found.distance_m - self.radius_m).clip(min=0 if filled else -np.inf)
        fitting = abs(off_m) < _ON_SURFACE_M + self.radius_m / 4
        shown = int((library(off_m).bincount(found.segment[fitting]) >= 2).sum())
        return shown / (len(self.nodes_m) - 1), int(fitting.sum()) / max(int((off_m < _GAP_M).sum()), 1)


def find_chain(cloud_m: Points, settings: TrackSettings, filled: bool = False) -> Chain | None:
    """The largest thing in the cloud that has the shape of a rope."""
    for part_m in clusters(on_host(cloud_m), _GAP_M):
        if (chain := (_fit_filled if filled else _fit_surface)(part_m, settings)) is not None:
            return chain
    return None


def _fit_filled(cloud_m: Points, settings: TrackSettings) -> Chain | None:
    """For a horizontal section through the rope's axis."""
    if (line := trace(without_haze(cloud_m, HAZE_RADIUS_M))) is None or line.length_m <= MIN_LENGTH_M:
        return None
    radius_m = max(float(np.percentile(cloud_m[:, 2], 90)), MIN_RADIUS_M)
    chain = _create_chain(line, radius_m, settings)
    return chain if np.prod(chain.agreement(cloud_m, filled=True)) >= settings.min_confidence else None


def _fit_surface(cloud_m: Points, settings: TrackSettings) -> Chain | None:
    if (fit := fit_tube(cloud_m)) is None:
        return None
    confidence = np.prod(Chain(fit.axis_m, fit.radius_m).agreement(fit.points_m))
    return _create_chain(fit.line, fit.radius_m, settings) if confidence >= settings.min_confidence else None


def _create_chain(line: CentreLine, radius_m: float, settings: TrackSettings) -> Chain:
    return Chain(line.axis(round(line.length_m / settings.node_spacing_m), radius_m), radius_m)
