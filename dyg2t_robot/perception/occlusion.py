"""Finds occluders, such as an arm or a hand, in the color images of one static camera."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

from dyg2t_robot.perception.labels import Mask

Image = UInt8[np.ndarray, "height width 3"]
Histogram = Float[np.ndarray, " bins"]

_MAX_WIDTH_PX = 320
_BINS_PER_CHANNEL = 16
_KERNEL = np.ones((3, 3), np.uint8)
# The change threshold, in median residuals. The bounds hold for noiseless and for fully covered images.
_THRESHOLD_MEDIANS, _THRESHOLD_BOUNDS = 5.0, (12.0, 40.0)
# A shadow or a reflection scales a background pixel's brightness within these bounds.
_SHADING_BOUNDS = (0.6, 1.25)
_MAX_EXPOSURE_RATIO = 2.0
# A color is an occluder's if more than this fraction of its pixels have differed from the background.
_MIN_CHANGED_FRACTION = 0.4
_COUNT_DECAY = 0.7  # per frame


@dataclass(frozen=True)
class Occlusion:
    changed: Mask  # differs from the background, or has an occluder's color; includes the object
    ambiguous: Mask  # has a color that an occluder shows on more pixels than the object does


class OcclusionDetector:
    """Background subtraction, plus statistics of the colors that move.

    The statistics classify the pixels that the object or an arm covered in the first frame.
    """

    def __init__(self, rgb: Image, object_mask: Mask) -> None:
        height, width = object_mask.shape
        factor = math.ceil(width / _MAX_WIDTH_PX)
        self._full_size, self._size = (width, height), (width // factor, height // factor)
        image, is_object = self._downsample(rgb), self._downsample_mask(object_mask)
        footprint = cv2.dilate(is_object.view(np.uint8), _KERNEL)
        self._background = cv2.inpaint(image.astype(np.uint8), footprint, 2, cv2.INPAINT_NS).astype(
            np.float32
        )
        self._has_background = footprint == 0  # observed, not inpainted
        bins = _quantize_colors(image)
        self._object_counts = _count_colors(bins[is_object])
        self._static_counts = _count_colors(bins[self._has_background])
        self._changed_counts = np.zeros_like(self._static_counts)

    def detect_occlusion(self, rgb: Image, object_region: Mask) -> Occlusion:
        """Also updates the background. No statistics come from `object_region`, which bounds the object."""
        image = self._compensate_exposure(self._downsample(rgb))
        bins, is_outside = _quantize_colors(image), ~self._downsample_mask(object_region)
        differs = _remove_thin_regions(self._subtract_background(image))
        # With most of the image changed, the camera is covered and shows nothing about the scene's colors.
        if differs.mean() < 0.5:
            is_sample = is_outside & self._has_background
            for counts, pixels in ((self._changed_counts, differs), (self._static_counts, ~differs)):
                counts[:] = _COUNT_DECAY * counts + _count_colors(bins[pixels & is_sample])
        is_occluder_bin = self._changed_counts >= _MIN_CHANGED_FRACTION * (
            self._changed_counts + self._static_counts
        )
        changed = _remove_thin_regions(differs | is_occluder_bin[bins])
        is_stale = ~self._has_background | is_occluder_bin[_quantize_colors(self._background)]
        is_revealed = is_stale & is_outside & ~is_occluder_bin[bins]
        self._background[is_revealed], self._has_background[is_revealed] = image[is_revealed], True
        # An arm reaches in from outside the image, which distinguishes it from an object that moved far.
        occluder_counts = _count_colors(bins[_select_border_components(differs) & is_outside])
        ambiguous = (occluder_counts > self._object_counts)[bins]
        return Occlusion(self._upsample_mask(changed), self._upsample_mask(ambiguous))

    def _compensate_exposure(self, image: np.ndarray) -> np.ndarray:
        ratios = (self._background[::4, ::4] + 1) / (image[::4, ::4] + 1)
        gains = np.median(ratios, axis=(0, 1))
        # A larger change is more likely a covered camera.
        return image * gains if np.abs(np.log(gains)).max() < np.log(_MAX_EXPOSURE_RATIO) else image

    def _subtract_background(self, image: np.ndarray) -> Mask:
        background = self._background
        shading = _dot_colors(image, background) / (_dot_colors(background, background) + 1)
        difference = image - shading.clip(*_SHADING_BOUNDS)[..., None] * background
        residual = np.sqrt(_dot_colors(difference, difference))
        return residual > np.clip(_THRESHOLD_MEDIANS * np.median(residual[::4, ::4]), *_THRESHOLD_BOUNDS)

    def _downsample(self, image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, self._size, interpolation=cv2.INTER_AREA).astype(np.float32)

    def _downsample_mask(self, mask: Mask) -> Mask:
        return self._downsample(255 * mask.view(np.uint8)) > 127

    def _upsample_mask(self, mask: Mask) -> Mask:
        return cv2.resize(mask.view(np.uint8), self._full_size, interpolation=cv2.INTER_NEAREST_EXACT) > 0


def _dot_colors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second) @ np.ones(3, np.float32)


def _quantize_colors(image: np.ndarray) -> Int[np.ndarray, "height width"]:
    levels = np.floor(image.clip(0, 255) * (_BINS_PER_CHANNEL / 256))
    return (levels @ np.float32(_BINS_PER_CHANNEL) ** np.arange(3, dtype=np.float32)).astype(np.intp)


def _count_colors(bins: Int[np.ndarray, " pixels"]) -> Histogram:
    return np.bincount(bins, minlength=_BINS_PER_CHANNEL**3).astype(float)


def _remove_thin_regions(mask: Mask) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _KERNEL) > 0


def _select_border_components(mask: Mask) -> Mask:
    _, components = cv2.connectedComponents(mask.view(np.uint8))
    border = np.concatenate([components[0], components[-1], components[:, 0], components[:, -1]])
    return mask & np.isin(components, np.unique(border))
