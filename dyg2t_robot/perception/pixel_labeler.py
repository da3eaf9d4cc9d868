"""Carries a camera's first mask through later frames: color decides the outline, and depth supports it."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from dyg2t_robot.perception.color_classifier import ColorClassifier
from dyg2t_robot.perception.depth_view import DepthView
from dyg2t_robot.perception.labels import ColourModel, Labels, Mask, as_labels
from dyg2t_robot.perception.morphology import (
    Window,
    close_mask,
    dilate_mask,
    erode_mask,
    find_window,
    select_components,
)
from dyg2t_robot.perception.pixel_classes import NO_READING, TABLE

Image = UInt8[np.ndarray, "height width 3"]

_SURE_OBJECT, _SURE_BACKGROUND = 0.8, 0.2
# A color that neither has shown, such as that of a cloth's back, has probability 0.5.
_NOT_TABLE = 0.4
_MIN_LOCAL_ADVANTAGE = 0.01
_MIN_GAIN_CHANGE = 0.05
_SAMPLE_STRIDE_PX, _MIN_TABLE_SAMPLES = 8, 50
_MIN_PIXEL_COUNT = 8
_MAX_MOTION_FRACTION = 0.04  # of the image's width, between frames
_MIN_FOREIGN_SAMPLES = 100


class PixelLabeler:
    def __init__(self, view: DepthView, mask: Mask, body: str, by_color: bool) -> None:
        """Learn the object's colors from `mask`. With `by_color`, they count where depth shows nothing."""
        self._body, self._by_color, self._previous_mask = body, by_color, mask
        is_background = ~dilate_mask(mask, view.ramp_px) & ~view.hidden & (view.over_region | view.raised)
        self._object_colors, self._classifier = view.rgb[mask], ColorClassifier(view.rgb, mask, is_background)
        self.has_distinct_color = self._classifier.is_discriminative
        self._initial_background = is_background & view.over_region
        self._table_color = self._measure_table_color(view)
        self._min_probability = _NOT_TABLE if body == "sheet" else _SURE_OBJECT
        self._distractors = self._classifier.find_distractors(view.rgb, is_background, self._min_probability)
        # A part such as a plug may differ from its surroundings, and not from the whole background.
        local = ColorClassifier(view.rgb, mask, is_background & dilate_mask(mask, 2 * view.ramp_px))
        self._local: tuple[ColorClassifier, Mask] | None = None
        if (
            local.is_discriminative
            and local.distinct_fraction > self._classifier.distinct_fraction + _MIN_LOCAL_ADVANTAGE
        ):
            self._local = local, local.find_distractors(view.rgb, is_background, _SURE_OBJECT)

    def measure_color_gains(self, view: DepthView) -> Float[np.ndarray, "3"]:
        """Return the table's red, green and blue in this frame, each over its value in the first."""
        return self._measure_table_color(view) / self._table_color

    def _measure_table_color(self, view: DepthView) -> Float[np.ndarray, "3"]:
        grid = np.s_[::_SAMPLE_STRIDE_PX, ::_SAMPLE_STRIDE_PX]
        is_table = (view.classes[grid] == TABLE) & self._initial_background[grid] & ~self._previous_mask[grid]
        if is_table.sum() < _MIN_TABLE_SAMPLES:
            return np.ones(3) * np.nan
        return np.median(view.rgb[grid][is_table], axis=0) + 1

    def _normalize_colors(self, view: DepthView) -> Image:
        """Undo changes of exposure, white balance and light."""
        gains = np.nan_to_num(self.measure_color_gains(view), nan=1.0)
        if np.abs(gains - 1).max() < _MIN_GAIN_CHANGE:
            return view.rgb
        return cv2.LUT(
            view.rgb, (np.arange(256)[:, None, None] / gains).round().clip(0, 255).astype(np.uint8)
        )

    def label_pixels(self, view: DepthView) -> Labels:
        rgb = self._normalize_colors(view)
        if self.has_distinct_color:
            probability = self._classifier.compute_probability(rgb)
        else:
            probability = 0.5 * view.core
        # Most of an image is bare table, which needs none of the work below.
        is_colored = (probability > self._min_probability) & view.over_region & ~self._distractors
        is_candidate = (is_colored & ~view.hidden) | (view.raised & ~view.near_arm)
        window = find_window(is_candidate, round(_MAX_MOTION_FRACTION * view.camera.width))
        mask = np.zeros_like(view.raised)
        mask[window] = self._extract_mask(view.crop(window), rgb[window], probability[window], window)
        if mask.any():
            self._previous_mask = mask
        is_ambiguous = (probability >= _SURE_BACKGROUND) & (
            view.raised | (view.classes == NO_READING) | dilate_mask(mask, 2)
        )
        is_occluder = view.hidden | view.foreign | (view.near_arm & view.raised)
        return as_labels(mask, ~(is_ambiguous | is_occluder | view.core | self._distractors))

    def _extract_mask(self, view: DepthView, rgb: Image, probability: np.ndarray, window: Window) -> Mask:
        """Return the object's pixels. The first three arguments are cropped to `window`."""
        is_sure, is_background_color = probability > _SURE_OBJECT, probability < _SURE_BACKGROUND
        core = view.core & ~view.foreign
        is_open = ~view.raised & ~view.hidden & view.over_region & ~self._distractors[window]
        if not self._by_color:
            is_open &= dilate_mask(core, view.ramp_px)
        mask = is_sure & (is_open | (view.raised & ~dilate_mask(view.foreign, 2)))
        # A cloth or a toy has sides that the first frame did not show. A rope has not.
        if self._body == "chain" and self.has_distinct_color:
            core &= dilate_mask(mask, view.ramp_px)
        mask |= core & ~is_background_color
        if self._body == "sheet":
            is_table = (view.classes == TABLE) & ~view.near_arm & ~dilate_mask(view.foreign, view.ramp_px)
            mask |= (probability > _NOT_TABLE) & is_open & is_table
        if view.foreign.any():
            mask |= is_sure & self._find_held_pixels(view, rgb, self._previous_mask[window])
        mask = select_components(close_mask(mask, 1), min_pixel_count=_MIN_PIXEL_COUNT)
        if self._local and self._by_color:
            classifier, distractors = self._local
            is_part = (classifier.compute_probability(rgb) > _SURE_OBJECT) & ~distractors[window]
            mask = select_components(close_mask(mask | (is_part & ~view.foreign), 1), mask)
        # Parts of the object that have the table's color: gaps between its other parts, and its interior.
        gaps = close_mask(mask, view.ramp_px) & ~view.foreign
        mask |= gaps if self._body == "sheet" else gaps & (core | ~is_background_color)
        mask |= erode_mask(close_mask(core, 1), view.ramp_px) if self.has_distinct_color else core
        return mask & ~view.hidden

    def _find_held_pixels(self, view: DepthView, rgb: Image, previous_mask: Mask) -> Mask:
        """A hand that touches the object forms one raised component with it, which only color can split."""
        is_near = dilate_mask(previous_mask, round(_MAX_MOTION_FRACTION * view.camera.width))
        held = view.foreign & is_near
        if len(foreign_colors := rgb[view.foreign & ~is_near]) >= _MIN_FOREIGN_SAMPLES:
            model = ColourModel(self._object_colors, foreign_colors)
            held[held] = model.chance_of_object(rgb[held]) > _SURE_OBJECT
        return held
