"""Recovers a chain or a mesh from dense tracks, for track files that store no nodes."""

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import Delaunay

from dyg2t_robot.settings import TrackSettings
from dyg2t_robot.tracking.body import Body, Form
from dyg2t_robot.tracking.chain import Chain, find_chain
from dyg2t_robot.tracking.forms import find_body
from dyg2t_robot.tracking.shape import Shape
from hardware.settings import Points
from hardware.triangles import even_sites
from hardware.tube import even_coordinates, interpolate

_MIN_POINTS_PER_NODE = 4
_CHAIN_ITERATION_COUNT = 8
_MAX_EDGE_RATIO, _DENSE_POINT_COUNT = 4.0, 20_000
_RBF_NEIGHBOR_COUNT, _RBF_SMOOTHING = 30, 1e-4


def fit_state_to_points(points_m: Points, settings: TrackSettings) -> Shape | None:
    """Fit points that may fill the object's volume, as free Gaussians do. A sheet must lie flat."""
    if settings.body == "chain":
        return find_chain(points_m, settings, filled=True)
    if settings.body == "sheet":
        # The mesh fit expects the upper side alone, as a camera sees it.
        points_m = np.column_stack(
            [points_m[:, :2], np.full(len(points_m), np.percentile(points_m[:, 2], 75))]
        )
    return find_body(points_m, settings)


def recover_state(
    points_m: Points, rest_m: Points, form: Form | None, settings: TrackSettings
) -> Shape | None:
    """Invert `Shape.surface`. Row i of `rest_m` is row i of `points_m` in the rest shape.

    The correspondence makes this work for a rope that crosses itself and for folded cloth.
    """
    if settings.body == "chain":
        return _recover_chain(points_m, rest_m, settings.node_spacing_m)
    if form is None:
        dense_rest_m = _densify_sheet(rest_m) if settings.body == "sheet" else rest_m
        if not isinstance(rest_state := fit_state_to_points(dense_rest_m, settings), Body):
            return None
        form = rest_state.form
    axes = slice(2 if form.is_sheet else 3)
    deformation = RBFInterpolator(rest_m[:, axes], points_m, _RBF_NEIGHBOR_COUNT, _RBF_SMOOTHING)
    return Body(form, deformation(form.rest_m[:, axes]))


def _densify_sheet(rest_m: Points) -> Points:
    """Fill the gaps between the tracks, which the mesh fit would take for holes or for separate objects."""
    faces = Delaunay(rest_m[:, :2]).simplices
    vertices_m = rest_m[faces, :2]
    longest_edge_m = np.linalg.norm(vertices_m - np.roll(vertices_m, 1, axis=1), axis=-1).max(1)
    # Much longer triangles bridge a concavity of the outline.
    faces = faces[longest_edge_m < _MAX_EDGE_RATIO * np.median(longest_edge_m)]
    return even_sites(rest_m, faces, _DENSE_POINT_COUNT).at(rest_m)


def _recover_chain(points_m: Points, rest_m: Points, node_spacing_m: float) -> Chain:
    """The rest shape is a straight tube along x, which gives the radius and the length."""
    fractions = even_coordinates(len(rest_m))[:, 0]
    length_m, offset_m = np.polyfit(fractions, rest_m[:, 0], 1)
    radius_m = float(-offset_m)
    axis_length_m = length_m - 2 * radius_m
    node_count = max(min(round(axis_length_m / node_spacing_m) + 1, len(rest_m) // _MIN_POINTS_PER_NODE), 2)
    weights = interpolate(rest_m[:, 0], np.linspace(0, axis_length_m, node_count), np.eye(node_count))
    nodes_from_points = np.linalg.pinv(weights)
    nodes_m = nodes_from_points @ points_m
    for _ in range(_CHAIN_ITERATION_COUNT):
        # Damped, because the surface points also turn with the tangents between the nodes.
        nodes_m += 0.5 * nodes_from_points @ (points_m - Chain(nodes_m, radius_m).surface(len(points_m)))
    return Chain(nodes_m, radius_m)
