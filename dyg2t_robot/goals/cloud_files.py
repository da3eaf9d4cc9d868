"""Loads a target or a start shape onto the table."""

from pathlib import Path

import numpy as np

from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.placement import Mends, Region
from dyg2t_robot.io.point_clouds import read_cloud
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.chain import find_chain
from dyg2t_robot.tracking.forms import find_body
from dyg2t_robot.tracking.shape import Shape
from hardware.settings import Box, Points

_AS_IT_IS = Mends()


def read_shape(path: Path, region: Box, region_name: str = "workspace", mends: Mends = _AS_IT_IS) -> Points:
    """A shape on the table inside `region`, at an even density and without stray points."""
    return Region(region, region_name).lay(read_cloud(path, include_transparent=False), str(path), mends)


def read_object(path: Path, settings: Settings, mends: Mends = _AS_IT_IS) -> Shape:
    """The object that a cloud shows. It may stray from the workspace, as long as the tool can get to it."""
    cloud_m = read_shape(path, settings.rig.fence, "fence", mends)
    kind = settings.track.body
    if kind == "sheet":
        # A file may hold the underside too, which no camera would.
        cloud_m = np.maximum(cloud_m, [-np.inf, -np.inf, np.percentile(cloud_m[:, 2], 70)])
    if (shape := (find_chain if kind == "chain" else find_body)(cloud_m, settings.track)) is None:
        lying = "lies flat" if kind == "sheet" else "is clear of itself"
        raise BadInput(f"{path} does not show the surface of one {settings.object} that {lying}")
    return shape
