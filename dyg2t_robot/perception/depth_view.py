"""What one camera's depth says about a frame, under thresholds derived from its measured noise."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int, UInt8

from dyg2t_robot.perception.labels import Mask
from dyg2t_robot.perception.morphology import (
    Window,
    compute_local_max,
    dilate_mask,
    find_window,
    select_components,
)
from dyg2t_robot.perception.pixel_classes import (
    ARM,
    EDGE,
    NO_READING,
    OUTSIDE,
    PEAK,
    RAISED,
    Capsules,
    Classes,
    Heights,
    Thresholds,
    classify_pixels,
)
from dyg2t_robot.perception.projection import render_capsules
from dyg2t_robot.perception.sensor_noise import DepthNoise, TableFit, fit_table, measure_noise
from dyg2t_robot.settings import MaskSettings
from hardware.pinhole import Pinhole
from hardware.protocols import Frame
from hardware.settings import Box, Points

PixelIndices = Int[np.ndarray, " pixels"]  # into the flattened image

_NO_ARM = Capsules(np.zeros((1, 3)), np.zeros(0))
# Until a camera has seen the table.
_NOMINAL_NOISE = DepthNoise(sigma_at_1m_m=0.004, height_sigma_m=0.002, table_residual_m=0.0)
_NOMINAL_CORRELATION_PX = 10
_MAX_TABLE_SHIFT_M = 0.006
_MIN_PEAK_PIXELS = 12
_ARM_MARGIN_SIGMAS = 3.0
_BOUNDARY_M, _MIN_HOVER_M = 0.02, 0.05


@dataclass(frozen=True)
class DepthView:
    """One frame of one camera. `camera` is leveled, so that the table it measures is z = 0."""

    camera: Pinhole
    rgb: UInt8[np.ndarray, "height width 3"]
    rays: Float[np.ndarray, "height width 3"]
    classes: Classes
    heights_m: Heights
    noise: DepthNoise
    is_table_displaced: bool  # from where the first frame showed it
    ramp_px: int  # how far a depth edge is blurred, to each side
    over_region: Mask  # pixels whose ray meets the table inside the region
    raised: Mask  # above the noise, inside the region, and not the arm
    hidden: Mask  # the arm, and what is raised outside the region
    near_arm: Mask  # depth that the arm's edges corrupt
    foreign: Mask  # raised things that may be a hand, or an arm whose joint angles are unknown
    core: Mask  # raised above half of the local maximum height, where a blurred edge truly lies

    def crop(self, window: Window) -> "DepthView":
        """Return the view with its images cropped. `camera` stays that of the whole image."""
        images: dict[str, Any] = {
            name: value[window] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **images)

    def get_rays(self, pixels: PixelIndices) -> Points:
        return self.rays.reshape(-1, 3).take(pixels, axis=0).astype(float)

    def compute_points(self, pixels: PixelIndices, heights_m: np.ndarray | float | None = None) -> Points:
        """Return the world point on each pixel's ray at `heights_m`; by default at the measured height."""
        eye_m, rays = self.camera.pose[:3, 3], self.get_rays(pixels)
        heights_m = self.heights_m.ravel()[pixels] if heights_m is None else heights_m
        slopes = np.where(np.abs(rays[:, 2]) < 1e-6, -1e-6, rays[:, 2])
        return eye_m + ((heights_m - eye_m[2]) / slopes)[:, None] * rays


class DepthAnalyzer:
    """Fits a camera's table in the first frame that shows it, and measures the noise in every frame."""

    def __init__(self, name: str, camera: Pinhole, region: Box, settings: MaskSettings) -> None:
        self._name, self._region, self._settings = name, region, settings
        self.table: TableFit | None = None
        self._set_camera(camera)

    def _set_camera(self, camera: Pinhole) -> None:
        self._camera, self._rays, eye_m = camera, camera.rays(), camera.pose[:3, 3]
        ranges_m = eye_m[2] / np.maximum(-self._rays[..., 2], 1e-9)
        self._over_region = np.ones(ranges_m.shape, bool)
        for axis, (low_m, high_m) in enumerate(self._region.corners.T[:2]):
            coordinates_m = eye_m[axis] + ranges_m * self._rays[..., axis]
            self._over_region &= (low_m < coordinates_m) & (coordinates_m < high_m)

    def initialize_table(self, frame: Frame) -> None:
        if self.table is None and (table := fit_table(self._name, self._camera, frame.depth, self._region)):
            self.table = table
            self._set_camera(table.camera)
            # The region may reach past the table's edge.
            ranges_m = frame.depth * table.camera.depth_unit_m
            self._over_region &= table.camera.pose[2, 3] + ranges_m * self._rays[..., 2] > -_MIN_HOVER_M

    def analyze_frame(self, frame: Frame, arm: Capsules | None, min_arm_margin_m: float) -> DepthView:
        camera, settings = self._camera, self._settings
        initial = self.table.noise if self.table else _NOMINAL_NOISE
        measured = measure_noise(camera, frame.depth, self._region)
        noise = measured or initial
        ramp_px = (self.table.correlation_px if self.table else _NOMINAL_CORRELATION_PX) // 2 + 1
        # A camera that misplaces the table misplaces the arm about as much.
        uncertainty_m = np.hypot(_ARM_MARGIN_SIGMAS * noise.height_sigma_m, initial.table_residual_m)
        uncertainty_m = max(uncertainty_m, min_arm_margin_m)
        margins_m = np.full(len(arm.radii_m) if arm else 0, settings.link_margin_m)
        margins_m[6:] = settings.tool_margin_m
        grown = Capsules(arm.line_m, arm.radii_m + margins_m.clip(min=uncertainty_m)) if arm else _NO_ARM
        thresholds = Thresholds(
            noise.sigma_at_1m_m, settings.min_height_m, settings.edge_jump_m, camera.depth_unit_m, camera.fx
        )
        classes, heights_m = classify_pixels(
            frame.depth, camera.pose[:3, 3].copy(), self._rays, self._region.corners, grown, thresholds
        )
        is_arm = classes == ARM
        is_above_noise = (classes == RAISED) | (classes == PEAK) | (classes == EDGE)
        raised = select_components(is_above_noise, classes == PEAK, _MIN_PEAK_PIXELS)
        hidden, near_arm = is_arm | (classes == OUTSIDE), dilate_mask(is_arm, ramp_px)
        if arm:
            hidden |= render_capsules(camera, arm) & (classes == NO_READING)
        view = DepthView(
            camera=camera,
            rgb=frame.rgb,
            rays=self._rays,
            classes=classes,
            heights_m=heights_m,
            noise=noise,
            is_table_displaced=self.table is not None
            and self._detect_displacement(measured, classes, heights_m),
            ramp_px=ramp_px,
            over_region=self._over_region,
            raised=raised,
            hidden=hidden,
            near_arm=near_arm,
            foreign=np.zeros_like(raised),
            core=_find_core(raised & ~near_arm, heights_m, ramp_px) & (classes != EDGE),
        )
        view.foreign[:] = _find_foreign_pixels(view, self._region, has_joint_angles=arm is not None)
        return view

    def _detect_displacement(self, measured: DepthNoise | None, classes: Classes, heights_m: Heights) -> bool:
        if measured is not None:
            return measured.table_residual_m > max(_MAX_TABLE_SHIFT_M, 2 * measured.height_sigma_m)
        # With no table near z = 0, the camera has either moved far or been covered.
        readings_m = heights_m[self._over_region & (classes != NO_READING)]
        return len(readings_m) > 0 and bool(np.median(readings_m) < _MIN_HOVER_M)


def _find_core(raised: Mask, heights_m: Heights, ramp_px: int) -> Mask:
    core, window = np.zeros_like(raised), find_window(raised)
    if (crop_m := heights_m[window] * raised[window]).size:
        core[window] = crop_m > 0.5 * compute_local_max(crop_m, ramp_px)
    return core


def _find_foreign_pixels(view: DepthView, region: Box, has_joint_angles: bool) -> Mask:
    """A hand or an unknown arm comes from outside: it crosses the region's boundary, or it hovers."""
    surface = view.raised & ~view.near_arm & (view.classes != EDGE)
    pixels, crosses = np.flatnonzero(surface), np.zeros_like(surface)
    points_m = view.compute_points(pixels)
    low_m, high_m = region.corners + _BOUNDARY_M * np.array([[1], [-1]])
    crosses.ravel()[pixels] = (points_m[:, :2] < low_m[:2]).any(1) | (points_m > high_m).any(1)
    if not has_joint_angles:
        # A recording's region may exceed the view, whose depth often ends inside the color image.
        border = np.pad(np.zeros(np.subtract(surface.shape, 2), bool), 1, constant_values=True)
        crosses |= surface & dilate_mask(select_components(border | (view.classes == NO_READING), border), 3)
    if not crosses.any() and points_m[:, 2].max(initial=0) < _MIN_HOVER_M:
        return crosses
    grounded = select_components(surface, view.heights_m < _MIN_HOVER_M)
    return surface & (select_components(surface, crosses) | ~grounded)
