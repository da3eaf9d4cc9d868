"""Segmentation with no depth: a mask is given once, and then propagated from frame to frame by color."""

import cv2
import numpy as np

from calibration.record import Calibration
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.perception.labels import (
    ColourModel,
    Labels,
    Mask,
    as_labels,
)
from dyg2t_robot.perception.morphology import close_mask
from dyg2t_robot.perception.occlusion import Image, OcclusionDetector
from dyg2t_robot.perception.pixel_classes import Capsules
from dyg2t_robot.perception.projection import render_capsules

_KERNEL = np.ones((3, 3), np.uint8)
_MAX_MOTION_FRACTION = 0.03  # of the image's width, between frames
_MAX_OCCLUDER_GAP_FRACTION = 0.02  # of the image's width
_MIN_COMPONENT_PIXELS = 30
# Above 0.5, because most pixels are background and a new color scores 0.5.
_MIN_OBJECT_PROBABILITY = 0.65


class _MaskPropagator:
    """Labels the images of one camera, from the colors inside its first mask."""

    def __init__(self, rgb: Image, mask: Mask, arm_mask: Mask | None) -> None:
        is_other = cv2.dilate(mask.view(np.uint8), _KERNEL, iterations=2) == 0
        if arm_mask is not None:
            is_other &= ~arm_mask
        self._color_model = ColourModel(rgb[mask], rgb[is_other][::3])
        self._occlusion_detector = OcclusionDetector(rgb, mask)
        self._previous_mask = mask

    def label_image(self, rgb: Image, mask: Mask | None, arm_mask: Mask | None) -> Labels:
        """A given `mask` replaces the propagated one. With no `arm_mask`, occluders are detected in `rgb`."""
        search_region = _dilate_by_motion(self._previous_mask if mask is None else mask)
        if arm_mask is None:
            occlusion = self._occlusion_detector.detect_occlusion(rgb, search_region)
            unknown, excluded = occlusion.changed, occlusion.ambiguous
        else:
            unknown = excluded = arm_mask
        is_ambiguous = np.zeros_like(excluded)
        if mask is None:
            probability = cv2.blur(self._color_model.chance_of_object(rgb), (3, 3))
            has_object_color = close_mask(probability > _MIN_OBJECT_PROBABILITY, 2)
            mask = _select_components(has_object_color & ~excluded, search_region)
            if not mask.any() and arm_mask is None:
                # The object may have moved any distance while it was occluded.
                mask = _select_components(has_object_color & ~excluded & unknown, unknown)
            is_ambiguous = has_object_color & excluded
        if mask.any():
            self._previous_mask = mask
        if arm_mask is None:
            unknown = _extract_occluders(unknown, mask)
        return as_labels(mask, ~(unknown | is_ambiguous))


class ColorSegmenter:
    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._propagators: dict[str, _MaskPropagator] = {}

    def segment_snapshot(self, snapshot: Snapshot, masks: dict[str, Mask]) -> Foreground:
        labels = {}
        for name, frame in snapshot.frames.items():
            mask, arm_mask = masks.get(name), self._render_arm_mask(snapshot, name)
            if name in self._propagators:
                labels[name] = self._propagators[name].label_image(frame.rgb, mask, arm_mask)
            elif mask is not None:
                labels[name] = as_labels(mask, ~mask if arm_mask is None else ~arm_mask)
                if mask.any():
                    self._propagators[name] = _MaskPropagator(frame.rgb, mask, arm_mask)
        return Foreground(labels, np.zeros((0, 3)))

    def _render_arm_mask(self, snapshot: Snapshot, name: str) -> Mask | None:
        """The pixels that the arm's capsules cover, or None with no joint angles."""
        if not snapshot.arm:
            return None
        kinematics = self._calibration.kinematics()
        arm = Capsules(*kinematics.capsules(snapshot.arm.joints_rad, 0, 0.3 * kinematics.tool.radius_m))
        return render_capsules(self._calibration.cameras[name], arm)


def _dilate_by_motion(mask: Mask) -> Mask:
    size_px = 2 * round(_MAX_MOTION_FRACTION * mask.shape[1]) + 1
    return cv2.dilate(mask.view(np.uint8), np.ones((size_px, size_px), np.uint8)) > 0


def _extract_occluders(changed: Mask, object_mask: Mask) -> Mask:
    """Removes the object and its blurred outline, and fills the occluders' background-colored gaps."""
    occluders = changed & (cv2.dilate(object_mask.view(np.uint8), _KERNEL, iterations=2) == 0)
    gap_px = round(_MAX_OCCLUDER_GAP_FRACTION * changed.shape[1]) | 1
    closed = cv2.morphologyEx(occluders.view(np.uint8), cv2.MORPH_CLOSE, np.ones((gap_px, gap_px), np.uint8))
    return cv2.dilate(closed, _KERNEL, iterations=2) > 0


def _select_components(mask: Mask, region: Mask) -> Mask:
    """The connected components of `mask` that overlap `region` and are larger than noise."""
    _, components, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    is_selected = np.bincount(components[region].astype(int), minlength=len(stats)) > 0
    is_selected &= stats[:, cv2.CC_STAT_AREA] >= _MIN_COMPONENT_PIXELS
    is_selected[0] = False
    return is_selected[components.astype(int)]
