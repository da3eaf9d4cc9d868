"""Rigid transforms as 4×4 matrices. `a_from_b` takes points in frame b into frame a."""

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from hardware.arrays import lengths

Transform = Float[np.ndarray, "4 4"]
Vector = Float[np.ndarray, "3"]


def rigid(rotation_vector_rad: Vector, translation_m: Vector) -> Transform:
    a_from_b = np.eye(4)
    a_from_b[:3, :3] = Rotation.from_rotvec(rotation_vector_rad).as_matrix()
    a_from_b[:3, 3] = translation_m
    return a_from_b


def apply(a_from_b: Transform, points_b: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
    return points_b @ a_from_b[:3, :3].T + a_from_b[:3, 3]


def unit(vectors: Float[np.ndarray, "*n d"]) -> Float[np.ndarray, "*n d"]:
    """Vectors scaled to length one; zero stays zero."""
    return vectors / lengths(vectors)[..., None].clip(min=1e-12)


def look_at(eye_m: Vector, target_m: Vector) -> Transform:
    """`world_from_camera` of an upright camera with OpenCV's axes."""
    forward = unit(target_m - eye_m)
    # Looking straight down, the top of the picture is toward y.
    right = unit(np.cross(forward, [0.0, 0.0, 1.0] if forward[:2].any() else [0.0, 1.0, 0.0]))
    world_from_camera = np.eye(4)
    world_from_camera[:3] = np.column_stack([right, np.cross(forward, right), forward, eye_m])
    return world_from_camera


def angle_between(a: Transform, b: Transform) -> float:
    """The angle in radians between two poses' orientations."""
    return float(Rotation.from_matrix(a[:3, :3].T @ b[:3, :3]).magnitude())
