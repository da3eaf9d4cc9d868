"""A simulated stereo depth sensor, aligned to a color camera."""

import math
from functools import lru_cache

import cv2
import numpy as np
from jaxtyping import Float, UInt16

from hardware.pinhole import Pinhole
from hardware.raster import draw
from hardware.sim import stereo
from hardware.sim.meshes import Mesh
from hardware.sim.noise import Image, create_depth_noise_banks, create_hole_bank, crop_randomly
from hardware.sim.sensor_models import DEPTH_HEIGHT, DEPTH_WIDTH, SensorModel, StereoModule
from hardware.transforms import rigid

_MAX_DEPTH_M = 3.0
_FIXED_VARIANCE_FRACTION = 0.5
# The fraction of pixels with depth, interpolated over a surface's brightest color channel.
_DARK_LEVELS, _DARK_DEPTH_FRACTIONS = (10, 30, 60), (0.1, 0.7, 1.0)
_IDEAL_BASELINE_M = 0.095  # Only scales the disparity in which an ideal sensor is computed.


class DepthSensor:
    def __init__(self, model: SensorModel, color_camera: Pinhole, rng: np.random.Generator) -> None:
        self._model, self._color_camera, self._rng = model, color_camera, rng
        self._camera = camera = (
            _create_left_imager(model.stereo, color_camera) if model.stereo else color_camera
        )
        self._disparity_at_1m_px = camera.fx * (
            model.stereo.baseline_m if model.stereo else _IDEAL_BASELINE_M
        )
        self._table_depth_m = render_table_depth(camera)
        self._table_disparity = cv2.divide(self._disparity_at_1m_px, self._table_depth_m)
        self._banks = create_depth_noise_banks(camera.height, camera.width, camera.fx)
        # Constant noise in disparity is noise in depth that grows as its square.
        noise_px = model.depth_noise_m * self._disparity_at_1m_px
        self._temporal_noise_px = noise_px * math.sqrt(1 - _FIXED_VARIANCE_FRACTION)
        fixed_noise_px = noise_px * math.sqrt(_FIXED_VARIANCE_FRACTION)
        self._fixed_noise = fixed_noise_px * crop_randomly(self._banks.fixed, rng)

    def measure_depth(self, mesh: Mesh) -> UInt16[np.ndarray, "height width"]:
        """Return the depth of `mesh` on the table, in millimeters, on the color camera's pixel grid."""
        true_disparity, is_lost = self._render_disparity(mesh)
        # Filtering relative to the table avoids a bias from its slope where the window is one-sided.
        disparity = true_disparity - self._table_disparity
        spans = stereo.find_spans(disparity)
        np.copyto(disparity, stereo.INVALID, where=is_lost)
        if self._model.stereo:
            stereo.aggregate_window(disparity, spans)
        if self._model.flying_share:
            uniform = crop_randomly(self._banks.white, self._rng)
            stereo.add_flying_pixels(disparity, spans, uniform, self._model.flying_share)
        disparity += self._table_disparity
        if self._model.stereo:
            stereo.invalidate_occluded(disparity, true_disparity, spans)
        disparity += self._fixed_noise
        disparity += self._temporal_noise_px * crop_randomly(self._banks.temporal, self._rng)
        if self._model.stereo:
            disparity = self._align_to_color(disparity, self._model.stereo)
        holes = create_hole_bank(*disparity.shape, self._model.hole_share)
        np.copyto(disparity, 0, where=crop_randomly(holes, self._rng))
        return stereo.convert_to_depth(disparity, self._disparity_at_1m_px, _MAX_DEPTH_M)

    def _render_disparity(self, mesh: Mesh) -> tuple[Image, np.ndarray]:
        """Return the true disparity, and the mask of the pixels that give no depth."""
        depth_m = self._table_depth_m.copy()
        loss = np.zeros((*depth_m.shape, 1), np.float32)
        vertex_loss = 1 - self._compute_depth_fraction(mesh)
        draw(self._camera.project(mesh.vertices_m), vertex_loss[:, None], mesh.faces, loss, depth_m)
        is_lost = crop_randomly(self._banks.holes, self._rng) < loss[..., 0]
        if self._model.stereo:  # Alignment erodes holes by one pixel, which would raise `depth_fraction`.
            is_lost = cv2.dilate(is_lost.view(np.uint8), np.ones((2, 2), np.uint8)).view(bool)
        return cv2.divide(self._disparity_at_1m_px, depth_m), is_lost

    def _compute_depth_fraction(self, mesh: Mesh) -> Float[np.ndarray, " points"]:
        if not self._model.stereo:
            return np.ones(len(mesh.vertices_m))
        brightness = np.maximum(np.maximum(mesh.rgb[:, 0], mesh.rgb[:, 1]), mesh.rgb[:, 2])
        return mesh.depth_fraction * np.interp(brightness, _DARK_LEVELS, _DARK_DEPTH_FRACTIONS)

    def _align_to_color(self, disparity: Image, module: StereoModule) -> Image:
        depth, color = self._camera, self._color_camera
        row_boundaries = (np.arange(depth.height + 1) - 0.5 - depth.cy) * color.fy / depth.fy + color.cy
        scale, aligned = color.fx / depth.fx, np.zeros((color.height, color.width), np.float32)
        parallax = scale * module.color_offset_m / module.baseline_m
        color_rows = np.floor(row_boundaries + 0.5).astype(np.int64)
        stereo.align_to_color(disparity, color_rows, scale, color.cx - scale * depth.cx, parallax, aligned)
        return aligned


@lru_cache(maxsize=8)  # Each episode creates new cameras at the same poses.
def render_table_depth(camera: Pinhole) -> Image:
    """Return the depth in meters of the plane z = 0. The result is shared: copy it before writing."""
    height_m = float(camera.pose[2, 3])
    return np.minimum(height_m / np.maximum(-camera.rays()[..., 2], 1e-6), 2 * _MAX_DEPTH_M)


def _create_left_imager(module: StereoModule, color_camera: Pinhole) -> Pinhole:
    """Rows outside the color image are cropped, since alignment discards them."""
    half_extent_px = (abs(color_camera.cy - color_camera.height / 2) + color_camera.height / 2 + 1) * (
        module.focal_px / color_camera.fy
    )
    height = min(DEPTH_HEIGHT, 2 * (math.ceil(half_extent_px) + stereo.WINDOW_RADIUS_PX))
    pose = color_camera.pose @ rigid(np.zeros(3), np.array([-module.color_offset_m, 0, 0]))
    return Pinhole(
        width=DEPTH_WIDTH,
        height=height,
        fx=module.focal_px,
        fy=module.focal_px,
        cx=(DEPTH_WIDTH - 1) / 2,
        cy=(height - 1) / 2,
        depth_unit_m=color_camera.depth_unit_m,
        world_from_camera=pose.tolist(),
    )
