"""The depth image of a fitted rope. Stereo depth sinks a rope toward the table, and a thin one into it."""

import numpy as np

from dyg2t_robot.perception.labels import Mask
from dyg2t_robot.perception.sensor_noise import DepthImage
from dyg2t_robot.tracking.chain import Chain
from hardware.arrays import lengths
from hardware.pinhole import Pinhole
from hardware.tube import resample

_SPHERES_PER_NODE = 4


def render_tube_depth(camera: Pinhole, chain: Chain, mask: Mask) -> DepthImage:
    """Return the chain's depth at the pixels of `mask` whose ray hits it, and 0 elsewhere."""
    rows, columns = np.nonzero(mask)
    rays = camera.rays_through(np.column_stack([columns, rows]))
    centers_m = resample(chain.nodes_m, _SPHERES_PER_NODE * len(chain.nodes_m)) - camera.pose[:3, 3]
    along_m = rays / lengths(rays)[:, None] @ centers_m.T
    half_chords_m2 = chain.radius_m**2 - (np.sum(centers_m**2, axis=1) - along_m**2)
    ranges_m = np.where(half_chords_m2 > 0, along_m - np.sqrt(np.abs(half_chords_m2)), np.inf).min(1)
    depth = np.zeros(mask.shape, np.uint16)
    depth[rows, columns] = np.nan_to_num(ranges_m / lengths(rays) / camera.depth_unit_m, posinf=0).round()
    return depth
