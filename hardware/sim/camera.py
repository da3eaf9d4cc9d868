"""A simulated RGB-D camera."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np
from jaxtyping import UInt8

from hardware.pinhole import Pinhole
from hardware.protocols import Clock, Frame
from hardware.raster import draw
from hardware.settings import Xyz
from hardware.sim.depth_sensor import DepthSensor, render_table_depth
from hardware.sim.meshes import TOWARD_LIGHT, Mesh, table_rgb
from hardware.sim.noise import create_color_noise_bank, crop_randomly
from hardware.sim.settings import CameraSettings
from hardware.transforms import rigid

ColorImage = UInt8[np.ndarray, "height width 3"]

_SHADOW_GAIN = 0.72


class SimCamera:
    """Renders a frame on each `read`. `calibrated` is the color camera with its calibration error."""

    def __init__(
        self,
        settings: CameraSettings,
        position_m: Xyz,
        clock: Clock,
        mesh: Callable[[], Mesh],
        rng: np.random.Generator,
    ) -> None:
        self._clock, self._get_mesh, self._rng = clock, mesh, rng
        self._camera = settings.aimed_from(position_m)
        # Rotation and translation each add half of the squared error at the center of the workspace.
        error_m = settings.calibration_error_m
        rotation_rad = rng.normal(0, error_m / 2 / np.linalg.norm(position_m), 3)
        pose_error = rigid(rotation_rad, rng.normal(0, error_m / np.sqrt(6), 3))
        self.calibrated = self._camera.at(self._camera.pose @ pose_error)
        self._gain = 1 + rng.uniform(-1, 1) * settings.exposure_spread
        self._depth_sensor = DepthSensor(settings.resolve_sensor_model(), self._camera, rng)

    def read(self, timeout_s: float) -> Frame:
        mesh = self._get_mesh()
        return Frame(self._clock.now(), self._render_color(mesh), self._depth_sensor.measure_depth(mesh))

    def _render_color(self, mesh: Mesh) -> ColorImage:
        camera = self._camera
        lit_rgb, shadowed_rgb = _render_table_color(camera)
        rgb, depth_m = lit_rgb.copy(), render_table_depth(camera).copy()
        # The shadow is the mesh projected along the light onto a plane 0.1 mm above the table.
        shadow_m = mesh.vertices_m - np.outer(mesh.vertices_m[:, 2] - 1e-4, TOWARD_LIGHT / TOWARD_LIGHT[2])
        shadow_mask = np.zeros((*depth_m.shape, 1), np.uint8)
        draw(camera.project(shadow_m), np.full((len(shadow_m), 1), 128.0), mesh.faces, shadow_mask, depth_m)
        cv2.copyTo(shadowed_rgb, shadow_mask, rgb)
        draw(camera.project(mesh.vertices_m), mesh.rgb, mesh.faces, rgb, depth_m)
        noise = crop_randomly(create_color_noise_bank(camera.height, camera.width), self._rng)
        return cv2.addWeighted(rgb, self._gain, noise, 1.0, -2.5)


@lru_cache(maxsize=4)  # Each episode creates new cameras at the same poses.
def _render_table_color(camera: Pinhole) -> tuple[ColorImage, ColorImage]:
    """Return the table's texture when lit and when shadowed."""
    rgb = table_rgb(camera.pose[:3, 3] + render_table_depth(camera)[..., None] * camera.rays())
    return rgb.astype(np.uint8), (_SHADOW_GAIN * rgb).astype(np.uint8)
