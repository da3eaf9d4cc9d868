"""Finds a rope in its silhouettes, with no prior estimate."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dyg2t_robot.perception.centre_line import trace
from dyg2t_robot.perception.clouds import clusters
from dyg2t_robot.settings import TrackSettings
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.registration import register
from dyg2t_robot.tracking.rope.measurement import combine_overhangs, measure_views, move_ends
from dyg2t_robot.tracking.rope.silhouettes import AXIS_CENTRALITY, Silhouette, fuse_silhouettes
from hardware.settings import Points
from hardware.tube import arc_lengths, resample

_GAP_M = 0.04
_VOXEL_M = 0.002
_MIN_LENGTH_M = 0.1
_RADIUS_LIMITS_M = (0.001, 0.03)
_MAX_CANDIDATE_COUNT = 4
_ITERATION_COUNT = 3


def fit_rope(silhouettes: list[Silhouette], settings: TrackSettings) -> Chain | None:
    """Return the largest strand in the silhouettes that is open and clear of itself, or None."""
    half_widths_m = np.concatenate([np.zeros(0), *(silhouette.half_widths_m for silhouette in silhouettes)])
    if not len(half_widths_m):
        return None
    radius_m = float(np.clip(np.median(half_widths_m), *_RADIUS_LIMITS_M))
    for part_m in clusters(fuse_silhouettes(silhouettes, radius_m, _VOXEL_M), _GAP_M)[:_MAX_CANDIDATE_COUNT]:
        line = trace(part_m)
        if line is not None and line.length_m > _MIN_LENGTH_M:
            node_count = round(line.length_m / settings.node_spacing_m)
            chain = _refine_chain(silhouettes, Chain(line.axis(node_count, radius_m), radius_m), settings)
            if chain is not None:
                return chain
    return None


def _refine_chain(silhouettes: list[Silhouette], chain: Chain, settings: TrackSettings) -> Chain | None:
    """Fit the shape, the radius and the ends in turn."""
    fine = settings.model_copy(update={"match_scales_m": settings.match_scales_m[-4:]})
    for _ in range(_ITERATION_COUNT):
        cloud_m = fuse_silhouettes(silhouettes, chain.radius_m, _VOXEL_M, AXIS_CENTRALITY)
        rest_m = np.diff(arc_lengths(chain.nodes_m))
        nodes_m = register(cloud_m, chain.nodes_m, chain.radius_m, rest_m, fine, filled=True)
        # A rope bends on the scale of its thickness. Finer wiggles are noise, and would add length.
        nodes_m = _smooth_nodes(nodes_m, chain.radius_m / settings.node_spacing_m)
        if not (measurements := measure_views(silhouettes, Chain(nodes_m, chain.radius_m))):
            return None
        radius_m = float(np.clip(np.median([item.radius_m for item in measurements]), *_RADIUS_LIMITS_M))
        # A thicker rope has a higher axis, and its end caps take more of the silhouette.
        growth_m = radius_m - chain.radius_m
        nodes_m[:, 2] += growth_m
        overhangs_m = np.nan_to_num(combine_overhangs(measurements)) - growth_m
        if arc_lengths(nodes_m)[-1] + overhangs_m.sum() < _MIN_LENGTH_M / 2:
            return None
        chain = Chain(move_ends(nodes_m, overhangs_m), radius_m)
    return Chain(resample(chain.nodes_m, round(chain.length_m / settings.node_spacing_m)), chain.radius_m)


def _smooth_nodes(nodes_m: Points, sigma_nodes: float) -> Points:
    """Gaussian smoothing with its smoothed residual added back, so that curves do not shrink."""
    pad_count = len(nodes_m) - 1
    padded_m = np.pad(nodes_m, ((pad_count, pad_count), (0, 0)), "reflect", reflect_type="odd")
    smooth_m = gaussian_filter1d(padded_m, sigma_nodes, axis=0)
    return (smooth_m + gaussian_filter1d(padded_m - smooth_m, sigma_nodes, axis=0))[pad_count:-pad_count]
