"""Stores an episode's last object state in its track file, and the object's dimensions in object.json."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

from dyg2t_robot.files import write_manifest
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.body import Body, Form
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.shape import Shape
from dyg2t_robot.tracking.stages import Estimate
from dyg2t_robot.tracking.state_recovery import fit_state_to_points
from dyg2t_robot.tracking.tracker import Observation
from hardware.settings import Points

OBJECT_FILE = "object.json"

_OUTLIER_NEIGHBOR_COUNT, _OUTLIER_DISTANCE_RATIO = 10, 2.5


def encode_last_state(observation: Observation) -> dict[str, Any]:
    """Return the track file's `last_*` arrays. Free Gaussians have no nodes."""
    arrays: dict[str, Any] = {"last_failure": observation.failure.message} if observation.failure else {}
    state = observation.estimate.shape if observation.estimate else None
    if isinstance(state, Chain):
        arrays |= {"last_nodes_m": state.nodes_m, "last_radius_m": state.radius_m}
    elif isinstance(state, Body):
        arrays |= {"last_nodes_m": state.nodes_m, "last_rest_m": state.form.rest_m}
        arrays |= {"last_faces": state.form.faces, "last_half_thickness_m": state.form.half_thickness_m}
    return arrays


def decode_last_state(arrays: Mapping[str, np.ndarray]) -> Shape | None:
    if "last_nodes_m" not in arrays:
        return None
    if "last_radius_m" in arrays:
        return Chain(arrays["last_nodes_m"], float(arrays["last_radius_m"]))
    form = Form(arrays["last_rest_m"], arrays["last_faces"], float(arrays["last_half_thickness_m"]))
    return Body(form, arrays["last_nodes_m"])


def select_measured_estimate(selected: Estimate | None, observation: Observation) -> Estimate | None:
    """Keep the most confident estimate of an episode, whose dimensions object.json reports."""
    estimate = observation.estimate
    return estimate if estimate and (not selected or estimate.confidence > selected.confidence) else selected


def write_object_file(directory: Path, estimate: Estimate, settings: Settings) -> None:
    state = estimate.shape or fit_state_to_points(estimate.points_m, settings.track)
    dimensions: dict[str, Any] = {}
    if isinstance(state, Chain):
        thickness_m = 2 * float(state.radius_m)
        dimensions = {"length_m": float(state.length_m), "thickness_m": thickness_m}
        size_m = [dimensions["length_m"], thickness_m, thickness_m]
    elif isinstance(state, Body) and state.form.is_sheet:
        dimensions = {"area_m2": state.form.area_m2}
        size_m = [*_measure_extents(state.form.rest_m)[:2], 2 * float(state.form.half_thickness_m)]
    elif estimate.shape:
        size_m = _measure_extents(estimate.shape.at_rest.nodes_m)
    else:
        size_m = _measure_extents(_remove_outliers(estimate.points_m))
    write_manifest(directory / OBJECT_FILE, {"object": settings.object} | dimensions | {"size_m": size_m})


def _remove_outliers(points_m: Points) -> Points:
    """A few free Gaussians drift far from the object, and would decide its extents."""
    distances_m = KDTree(points_m).query(points_m, [min(_OUTLIER_NEIGHBOR_COUNT, len(points_m))])[0][:, 0]
    return points_m[distances_m <= _OUTLIER_DISTANCE_RATIO * np.median(distances_m)]


def _measure_extents(points_m: Points) -> list[float]:
    """The long and the short side of the smallest enclosing rectangle in x and y, and the height."""
    sides_mm = cv2.minAreaRect((1000 * points_m[:, :2]).astype(np.float32))[1]
    return [max(sides_mm) / 1000, min(sides_mm) / 1000, float(np.ptp(points_m[:, 2]))]
