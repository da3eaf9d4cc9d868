"""The points that stand on the table, for the guard."""

import numpy as np

from dyg2t_robot.perception.clouds import thin
from dyg2t_robot.perception.depth_view import DepthView
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.perception.labels import BACKGROUND, Labels
from dyg2t_robot.perception.morphology import compute_local_max
from dyg2t_robot.perception.pixel_classes import EDGE, RAISED_SIGMAS
from dyg2t_robot.perception.projection import render_points
from hardware.settings import Points


def compute_obstacle_cloud(foreground: Foreground, object_m: Points, voxel_m: float) -> Points:
    """Return all raised points but the arm's, and the ramps of the arm and of the tracked object.

    `object_m` samples the tracked surface, which stands for the object in the guard's scene.
    """
    clouds_m = [
        _compute_raised_points(view, foreground.labels[name], object_m)
        for name, view in foreground.views.items()
    ]
    return thin(np.concatenate([np.zeros((0, 3)), *clouds_m]), voxel_m)


def _compute_raised_points(view: DepthView, labels: Labels, object_m: Points) -> Points:
    tops_m = render_points(view.camera, object_m, object_m[:, 2].astype(np.float32))
    is_on_object = compute_local_max(tops_m, view.ramp_px // 2 + 1) > 0
    tops_m = compute_local_max(tops_m, 2 * view.ramp_px)
    is_below_top = (tops_m > 0) & (view.heights_m < tops_m + RAISED_SIGMAS * view.noise.height_sigma_m)
    # Block matching smears the object's own pixels along their rays, and raises the table beside them.
    is_ramp = is_below_top & (is_on_object | (labels == BACKGROUND))
    is_real = view.raised & ~view.near_arm & (view.classes != EDGE) & ~is_ramp
    return view.compute_points(np.flatnonzero(is_real))
