"""Estimates the flank of a solid that lies behind its silhouette in every camera."""

import numpy as np
from scipy.spatial import KDTree

from dyg2t_robot.perception.clouds import thin
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.perception.labels import OBJECT, pixels_under
from hardware.settings import Points
from hardware.transforms import unit

_SPACING_M = 0.004
_ANGLES_RAD = np.linspace(0, np.pi / 2, 9)[1:]


def complete_solid(foreground: Foreground) -> Points:
    """Return the cloud, extended to the table behind each silhouette by a quarter of an ellipse.

    The ellipse is as wide as the hidden part of a semicircular cross section. `foreground` is on the host.
    """
    if not len(cloud_m := foreground.cloud_m):
        return cloud_m
    sources_m, candidates = thin(cloud_m, _SPACING_M), []
    for view in foreground.views.values():
        rays = unit(sources_m - view.camera.pose[:3, 3])
        # The ray's horizontal part times this ratio has the length (1 - sin e) / cos e, at an elevation e.
        widths_m = rays[:, :2] * (sources_m[:, 2] / (1 + np.abs(rays[:, 2])))[:, None]
        candidates += [
            np.column_stack([sources_m[:, :2] + np.sin(angle) * widths_m, np.cos(angle) * sources_m[:, 2]])
            for angle in _ANGLES_RAD
        ]
    flank_m = np.vstack(candidates)
    for name, view in foreground.views.items():
        labels, is_in_view = pixels_under(view.camera, foreground.labels[name], flank_m)
        heights_m = pixels_under(view.camera, view.heights_m, flank_m)[0]
        flank_m = flank_m[~is_in_view | ((labels == OBJECT) & (heights_m > flank_m[:, 2]))]
    flank_m = flank_m[KDTree(cloud_m[:, :2]).query(flank_m[:, :2])[0] > _SPACING_M]
    # The surface is the highest candidate over each cell of the table.
    flank_m = flank_m[np.argsort(-flank_m[:, 2])]
    highest = np.unique(np.floor(flank_m[:, :2] / (_SPACING_M / 2)) @ [1, 1j], return_index=True)[1]
    return np.vstack([cloud_m, flank_m[highest]])
