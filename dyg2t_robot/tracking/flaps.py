"""A flap of cloth can fall open between two frames, farther than its print can be followed."""

import numpy as np
from jaxtyping import Bool
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from dyg2t_robot.perception.clouds import Neighbours
from dyg2t_robot.tracking.body import Body
from hardware.arrays import beside, on_host
from hardware.settings import Points

_ON_SURFACE_M = 0.008
_FLAP_M = 0.05
_BLEND_M = 0.03


def fallen_open(body: Body, cloud_m: Points) -> Points | None:
    """The nodes, with those laid back whose flat place the cloud shows and nothing else explains."""
    form, nodes_m = body.form, body.nodes_m
    lying = (nodes_m[:, 2] < 2 * form.half_thickness_m + 0.002) & (body.normals()[:, 2] > 0.9)
    if not form.is_sheet or lying.sum() < 10:
        return None
    some_m = cloud_m[::3]
    surface = Neighbours(beside(cloud_m, form.fine[0].at(nodes_m)))
    unexplained_m = on_host(some_m[surface.query(some_m)[0] > _ON_SURFACE_M])
    if len(unexplained_m) < 7:
        return None
    flat_m = _laid_flat(body, lying)
    opens = KDTree(unexplained_m[:, :2]).query(flat_m[:, :2])[0] < _ON_SURFACE_M
    opens &= np.linalg.norm(flat_m - nodes_m, axis=1) > 2 * _ON_SURFACE_M
    if opens.sum() < 3:
        return None
    near = cdist(form.rest_m, form.rest_m[opens]).min(1) < _FLAP_M
    near &= on_host(Neighbours(cloud_m[:, :2]).query(beside(cloud_m, flat_m[:, :2]))[0]) < _ON_SURFACE_M
    return np.where(near[:, None], flat_m, nodes_m)


def _laid_flat(body: Body, lying: Bool[np.ndarray, " nodes"]) -> Points:
    """Each node is carried along by the lying nodes that are nearest to it on the sheet."""
    rest_m = body.form.rest_m
    weights = 1 / (cdist(rest_m, rest_m[lying]) ** 2 + _BLEND_M**2) ** 2
    weights /= weights.sum(1, keepdims=True)
    rest, now = rest_m[:, :2] @ [1, 1j], body.nodes_m[lying, :2] @ [1, 1j]
    turn = (weights * (now - (weights @ now)[:, None]) * rest[lying].conj()).sum(1)
    placed = weights @ now + turn / np.abs(turn) * (rest - weights @ rest[lying])
    return np.column_stack([placed.real, placed.imag, rest_m[:, 2]])
