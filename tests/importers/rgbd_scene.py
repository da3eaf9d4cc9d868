"""Ray-casts a straight rope on a table, and saves it as a plain RGB-D recording."""

import json

import cv2
import numpy as np

from hardware.pinhole import Pinhole
from hardware.transforms import look_at

ROPE_LENGTH_M, ROPE_RADIUS_M = 0.3, 0.01
INTRINSICS = {"fx": 300.0, "fy": 300.0, "cx": 160.0, "cy": 120.0}
WIDTH, HEIGHT = 320, 240


def create_camera(position_m=(0.1, -0.3, 0.45)):
    pose = look_at(np.array(position_m), np.zeros(3)).tolist()
    return Pinhole(**INTRINSICS, width=WIDTH, height=HEIGHT, depth_unit_m=0.001, world_from_camera=pose)


def render_rope(camera, y_m=0.0, rays=None):
    """Return RGB, depth in metres and the mask of a cylinder along x. `rays` replaces the pinhole's."""
    rays, eye_m = camera.rays().astype(float) if rays is None else rays, camera.pose[:3, 3]
    offset_m = eye_m[1:] - [y_m, ROPE_RADIUS_M]
    a, b = (rays[..., 1:] ** 2).sum(-1), rays[..., 1:] @ offset_m
    discriminant = b**2 - a * (offset_m @ offset_m - ROPE_RADIUS_M**2)
    rope_depth_m = (-b - np.sqrt(discriminant.clip(0))) / a
    mask = (discriminant > 0) & (np.abs(eye_m[0] + rope_depth_m * rays[..., 0]) < ROPE_LENGTH_M / 2)
    rgb = np.where(mask[..., None], [200, 40, 30], [150, 150, 140]).astype(np.uint8)
    return rgb, np.where(mask, rope_depth_m, -eye_m[2] / rays[..., 2]), mask


def write_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())


def write_frame(directory, stem, rgb, depth_m, mask):
    write_image(directory / "color" / f"{stem}.png", rgb[..., ::-1])
    write_image(directory / "depth" / f"{stem}.png", np.round(1000 * depth_m).astype(np.uint16))
    write_image(directory / "mask" / f"{stem}.png", mask * np.uint8(255))


def write_camera(directory, camera=None, rope_y_m=(0.0,), **overrides):
    """Write one frame per `rope_y_m`. An override of None removes that key from camera.json."""
    camera = camera or create_camera()
    for index, y_m in enumerate(rope_y_m):
        write_frame(directory, index, *render_rope(camera, y_m))
    content = {key: value for key, value in (camera.model_dump() | overrides).items() if value is not None}
    (directory / "camera.json").write_text(json.dumps(content))
    return directory
