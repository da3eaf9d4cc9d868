"""Masks from text: a detector proposes boxes, SAM segments them, and their geometry selects the object."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np
import torch

from dyg2t_robot.perception.labels import Mask
from dyg2t_robot.perception.mask_geometry import (
    MaskedView,
    ShapeRating,
    measure_view_overlap,
    rate_shape,
    sample_strand_pixels,
)
from dyg2t_robot.perception.pretrained_models import (
    Detection,
    PixelBox,
    SamSegmenter,
    TextDetector,
    compute_box_iou,
)
from dyg2t_robot.settings import PromptSettings
from hardware.pinhole import Pinhole
from hardware.protocols import Frame

# Only a strand can be rated DISTINCTIVE, and this query names any strand.
_GENERIC_STRAND_TEXT = "rope"
_MIN_GENERIC_SCORE_RATIO = 0.35
_DETECTION_COUNT = 20
_MIN_BOX_IOU = 0.4
# The arm may hide part of the object in either view.
_MIN_VIEW_OVERLAP = 0.4
# A mask of the wrong shape may be the object occluded or cropped, if it contains little else.
_MIN_REJECTED_VIEW_OVERLAP = 0.8
_MAX_BOXES_PER_OTHER_VIEW = 2
_MIN_COMPONENT_FRACTION = 0.03
_STRAND_POINT_COUNT = 5
# Two masks span the same strand if their boxes' edges agree to this fraction of its extent.
_MAX_EDGE_OFFSET_RATIO = 0.04
# An extension of a strand covers this fraction of it, and has this multiple of its area.
_MIN_COVERED_FRACTION, _MIN_AREA_RATIO = 0.7, 1.2

RatedView = tuple[ShapeRating, MaskedView]


class Prompter:
    """The networks load when first needed, and serve one caller at a time."""

    def __init__(self, text: str, settings: PromptSettings, device: torch.device) -> None:
        self.text, self.settings, self._device = text.strip().rstrip(".").lower(), settings, device
        self._lock = threading.Lock()

    @cached_property
    def detector(self) -> TextDetector:
        return TextDetector(self.settings.detector, self.settings.families, self._device)

    @cached_property
    def segmenter(self) -> SamSegmenter:
        return SamSegmenter(self.settings.segmenter, self._device)

    def segment_object(
        self, frames: dict[str, Frame], cameras: dict[str, Pinhole], body: str, max_view_count: int
    ) -> dict[str, Mask]:
        """Return masks in the `max_view_count` views that show the object best; none if it is absent."""
        with self._lock:
            return _ObjectSearch(self, frames, cameras, body).find_masks(max_view_count)


class _ObjectSearch:
    """The search in one set of frames. SAM takes seconds for each box, so it stops at the first success."""

    def __init__(
        self, prompter: Prompter, frames: dict[str, Frame], cameras: dict[str, Pinhole], body: str
    ) -> None:
        self._prompter, self._frames, self._cameras, self._body = prompter, frames, cameras, body
        self._min_score = prompter.detector.family.min_score
        self._weak_score = prompter.settings.weak_score_ratio * self._min_score
        self._detections: dict[tuple[str, str], list[Detection]] = {}
        self._segmentations: dict[Detection, RatedView] = {}

    def find_masks(self, max_view_count: int) -> dict[str, Mask]:
        fallback, is_single_view = dict[str, Mask](), len(self._frames) == 1
        for name, rating, view in self._find_candidates():
            # Only depth or a second view confirms that a mask lies on the table.
            other_view_count = max(max_view_count - 1, 0 if view.has_depth else 1)
            masks = {name: view.mask} | self._match_other_views(name, view, other_view_count)
            is_distinctive = rating == ShapeRating.DISTINCTIVE
            has_best_rating = is_distinctive or self._body != "chain"
            if view.has_depth or len(masks) > 1 or (is_single_view and has_best_rating):
                return dict(list(masks.items())[:max_view_count])
            if not fallback and (is_single_view or is_distinctive):
                fallback = masks
        return fallback

    def _find_candidates(self) -> Iterator[tuple[str, ShapeRating, MaskedView]]:
        """Yield the masks whose score and shape together suffice, by descending score."""
        remaining_count = self._prompter.settings.max_candidates
        for name, detection in self._rank_detections():
            is_weak = detection.score < self._min_score
            if is_weak and not (self._body == "chain" and self._describes_strand(name, detection)):
                continue
            rating, view = self._segment(name, detection)
            min_rating = ShapeRating.DISTINCTIVE if is_weak else ShapeRating.PLAUSIBLE
            if self._body == "chain" and rating >= min_rating:
                rating, view = self._extend_strand(view) or (rating, view)
            if rating >= min_rating:
                yield name, rating, view
            if (remaining_count := remaining_count - 1) == 0:
                return

    def _describes_strand(self, name: str, detection: Detection) -> bool:
        """Any text gives a rope's box a weak score, but a wrong text gives far less than the generic one."""
        generic = self._detect(name, _GENERIC_STRAND_TEXT)
        ious = compute_box_iou(detection.box_px, np.array([each.box_px for each in generic]))
        generic_score = generic[ious.argmax()].score if ious.max() > _MIN_BOX_IOU else 0.0
        return detection.score >= _MIN_GENERIC_SCORE_RATIO * generic_score

    def _match_other_views(self, source_name: str, source: MaskedView, max_count: int) -> dict[str, Mask]:
        """Return masks of the object in `source`, in at most `max_count` other views."""
        masks, attempt_counts = dict[str, Mask](), dict.fromkeys(self._frames, 0)
        for name, detection in self._rank_detections():
            if len(masks) == max_count:
                break
            if name == source_name or name in masks or attempt_counts[name] == _MAX_BOXES_PER_OTHER_VIEW:
                continue
            box_view = MaskedView(
                _fill_box(detection.box_px, self._cameras[name]), self._frames[name], self._cameras[name]
            )
            if measure_view_overlap(source, box_view, self._body) < _MIN_VIEW_OVERLAP:
                continue
            attempt_counts[name] += 1
            rating, view = self._segment(name, detection)
            min_overlap = _MIN_VIEW_OVERLAP if rating else _MIN_REJECTED_VIEW_OVERLAP
            if (
                measure_view_overlap(source, view, self._body) >= _MIN_VIEW_OVERLAP
                and measure_view_overlap(view, source, self._body) >= min_overlap
            ):
                masks[name] = view.mask
        return masks

    def _rank_detections(self) -> list[tuple[str, Detection]]:
        detections = [
            (name, detection)
            for name in self._frames
            for detection in self._detect(name, self._prompter.text)
            if detection.score >= self._weak_score
        ]
        return sorted(detections, key=lambda pair: -pair[1].score)

    def _detect(self, name: str, text: str) -> list[Detection]:
        if (name, text) not in self._detections:
            rgb = self._frames[name].rgb
            self._detections[name, text] = self._prompter.detector.detect_boxes(rgb, text, _DETECTION_COUNT)
        return self._detections[name, text]

    def _segment(self, name: str, detection: Detection) -> RatedView:
        if detection not in self._segmentations:
            frame, camera = self._frames[name], self._cameras[name]
            self._segmentations[detection] = self._segment_box(frame, camera, detection.box_px)
        return self._segmentations[detection]

    def _segment_box(self, frame: Frame, camera: Pinhole, box_px: PixelBox) -> RatedView:
        """Return the best rated of SAM's alternatives; of equal ones, SAM's choice unless it is a strand."""
        rated_views = []
        for mask in self._prompter.segmenter.segment_box(frame.rgb, box_px):
            view = MaskedView(_remove_small_components(mask), frame, camera)
            # The score belongs to what fills the box, not to a detail inside it.
            fills_box = compute_box_iou(box_px, _get_bounding_box(view.mask)) > _MIN_BOX_IOU
            rated_views.append((rate_shape(view, self._body) if fills_box else ShapeRating.REJECTED, view))
        best_rating, best = max(rated_views, key=lambda pair: pair[0])
        if self._body == "chain" and best_rating:
            best = _select_median_width(best, [view for rating, view in rated_views if rating == best_rating])
        return best_rating, best

    def _extend_strand(self, part: MaskedView) -> RatedView | None:
        """Return the longer strand that `part` belongs to, if any: a box may hold only part of a rope."""
        points_px = sample_strand_pixels(part, _STRAND_POINT_COUNT)
        for mask in self._prompter.segmenter.segment_points(part.frame.rgb, points_px):
            coarse = replace(part, mask=_remove_small_components(mask))
            if (
                coarse.mask[part.mask].mean() > _MIN_COVERED_FRACTION
                and coarse.mask.sum() > _MIN_AREA_RATIO * part.mask.sum()
                and (rating := rate_shape(coarse, "chain"))
            ):
                refined = self._segment_box(part.frame, part.camera, _get_bounding_box(coarse.mask))
                return refined if refined[0] >= rating else (rating, coarse)
        return None


def _select_median_width(reference: MaskedView, alternatives: list[MaskedView]) -> MaskedView:
    """Choose among the masks of `reference`'s strand, of which the widest often includes its shadow."""
    box_px = _get_bounding_box(reference.mask)
    max_offset_px = _MAX_EDGE_OFFSET_RATIO * (box_px[2:] - box_px[:2]).max()
    views = [
        view for view in alternatives if abs(_get_bounding_box(view.mask) - box_px).max() <= max_offset_px
    ]
    return sorted(views, key=lambda view: int(view.mask.sum()))[(len(views) - 1) // 2]


def _fill_box(box_px: PixelBox, camera: Pinhole) -> Mask:
    left, top, right, bottom = box_px.clip(min=0).astype(int)
    mask = np.zeros((camera.height, camera.width), bool)
    mask[top : bottom + 1, left : right + 1] = True
    return mask


def _get_bounding_box(mask: Mask) -> PixelBox:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.array([left, top, left + width, top + height], float)


def _remove_small_components(mask: Mask) -> Mask:
    labels = cv2.connectedComponents(mask.view(np.uint8))[1].astype(int)
    return mask & (np.bincount(labels.ravel()) >= _MIN_COMPONENT_FRACTION * mask.sum())[labels]


def prompter_for(
    prompt: str | None, default: str | None, settings: PromptSettings, device: torch.device
) -> Prompter | None:
    """`prompt` is the user's flag: None takes the default, and "none" means geometry alone."""
    text = default if prompt is None else prompt
    return Prompter(text, settings, device) if text and text.strip().lower() not in ("", "none") else None
