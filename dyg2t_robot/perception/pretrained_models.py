"""The networks behind a text prompt: a zero-shot object detector and SAM, both from transformers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, UInt8

from dyg2t_robot.errors import BadInput
from dyg2t_robot.perception.labels import Mask
from dyg2t_robot.settings import DetectorFamily

Rgb = UInt8[np.ndarray, "height width 3"]
# Left, top, right and bottom, in pixels.
PixelBox = Float[np.ndarray, "4"]

_NMS_IOU = 0.6
# The margin of SAM's crop, relative to the extent of its prompt.
_BOX_MARGIN_RATIO, _POINT_MARGIN_RATIO = 0.15, 2.0
_MIN_MARGIN_PX = 8


@dataclass(frozen=True, eq=False)
class Detection:
    score: float
    box_px: PixelBox


def compute_box_iou(
    box_px: PixelBox, others_px: Float[np.ndarray, "*boxes 4"]
) -> Float[np.ndarray, "*boxes"]:
    overlap_px = np.minimum(box_px[2:], others_px[..., 2:]) - np.maximum(box_px[:2], others_px[..., :2])
    intersection = overlap_px.clip(min=0).prod(-1)
    area_sum = (box_px[2:] - box_px[:2]).prod() + (others_px[..., 2:] - others_px[..., :2]).prod(-1)
    return intersection / np.maximum(area_sum - intersection, 1e-9)


def suppress_non_maxima(
    scores: Float[np.ndarray, " boxes"], boxes_px: Float[np.ndarray, "boxes 4"], max_count: int
) -> list[Detection]:
    """Return the best `max_count` boxes that do not duplicate a better one, by descending score."""
    detections, indices = list[Detection](), np.argsort(-scores, kind="stable")
    while len(indices) and len(detections) < max_count:
        best, others = indices[0], indices[1:]
        detections.append(Detection(float(scores[best]), boxes_px[best]))
        indices = others[compute_box_iou(boxes_px[best], boxes_px[others]) <= _NMS_IOU]
    return detections


@contextmanager
def _import_transformers(model_name: str, setting_key: str) -> Iterator[Any]:
    """Yield transformers, and report a model that fails to load as `BadInput`."""
    try:
        import transformers
    except ImportError:
        raise BadInput(
            'text prompts need the masks extra: pip install ".[masks]"; or pass --prompt none'
        ) from None
    try:
        yield transformers
    except (OSError, ValueError) as error:
        raise BadInput(
            f"cannot load {model_name} ({str(error).splitlines()[0]}); "
            f"set prompt.{setting_key} to another model or to a local directory"
        ) from error


class TextDetector:
    """Finds boxes for a text query. A model's own code is never run."""

    def __init__(self, model_name: str, families: dict[str, DetectorFamily], device: torch.device) -> None:
        with _import_transformers(model_name, "detector") as transformers:
            self._model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(
                model_name, trust_remote_code=False
            ).to(device)
            self._processor = transformers.AutoProcessor.from_pretrained(model_name, trust_remote_code=False)
        self.family = families.get(self._model.config.model_type, families["default"])

    @torch.inference_mode()
    def detect_boxes(self, rgb: Rgb, text: str, max_count: int) -> list[Detection]:
        """Return the best boxes after non-maximum suppression, by descending score."""
        # GroundingDINO separates labels by full stops, and its processor fails on one inside a label.
        query = re.sub(r"(?<=\d)\.(?=\d)", " point ", f"{self.family.wording} {text}").replace(".", " ")
        inputs = self._processor(images=rgb, text=[[query]], truncation=True, return_tensors="pt")
        (result,) = self._processor.post_process_grounded_object_detection(
            self._model(**inputs.to(self._model.device)), threshold=0.0, target_sizes=[rgb.shape[:2]]
        )
        return suppress_non_maxima(result["scores"].cpu().numpy(), result["boxes"].cpu().numpy(), max_count)


class SamSegmenter:
    """Segments an object with SAM or SAM 2, given its box or points on it."""

    def __init__(self, model_name: str, device: torch.device) -> None:
        with _import_transformers(model_name, "segmenter") as transformers:
            model_type = transformers.PreTrainedConfig.get_config_dict(model_name)[0].get("model_type")
            model_class = transformers.SamModel if model_type == "sam" else transformers.Sam2Model
            self._model = model_class.from_pretrained(model_name).to(device)
            # Both generations take the same input, and only this processor needs no torchvision.
            self._processor = transformers.SamProcessor(transformers.SamImageProcessorPil())

    def segment_box(self, rgb: Rgb, box_px: PixelBox) -> list[Mask]:
        """Return SAM's alternative masks of what fills the box, by descending predicted IoU."""
        return self._segment_crop(rgb, box_px.reshape(2, 2), _BOX_MARGIN_RATIO, is_box=True)

    def segment_points(self, rgb: Rgb, points_px: Float[np.ndarray, "points 2"]) -> list[Mask]:
        """As `segment_box`, for an object that contains the points and may extend far beyond them."""
        return self._segment_crop(rgb, points_px, _POINT_MARGIN_RATIO, is_box=False)

    @torch.inference_mode()
    def _segment_crop(
        self, rgb: Rgb, points_px: Float[np.ndarray, "points 2"], margin_ratio: float, is_box: bool
    ) -> list[Mask]:
        """SAM's output is 256 pixels wide, too coarse for a thin rope in a whole image."""
        size_px = np.array(rgb.shape[1::-1])
        margin_px = max(margin_ratio * float(np.ptp(points_px, axis=0).max()), _MIN_MARGIN_PX)
        left, top = np.clip(points_px.min(0) - margin_px, 0, size_px - _MIN_MARGIN_PX).astype(int)
        right, bottom = np.clip(points_px.max(0) + margin_px, _MIN_MARGIN_PX, size_px).astype(int)
        crop_points_px = points_px - [left, top]
        key, prompt = ("input_boxes", crop_points_px.ravel()) if is_box else ("input_points", crop_points_px)
        inputs = self._processor(
            images=rgb[top:bottom, left:right], return_tensors="pt", **{key: [[prompt.tolist()]]}
        )
        outputs = self._model(
            **{name: inputs[name].to(self._model.device, torch.float32) for name in ("pixel_values", key)}
        )
        (crop_masks,) = self._processor.post_process_masks(
            outputs.pred_masks.cpu(), inputs["original_sizes"], inputs["reshaped_input_sizes"]
        )
        order = outputs.iou_scores.flatten().argsort(descending=True).cpu()
        masks = np.zeros((len(order), *rgb.shape[:2]), bool)
        masks[:, top:bottom, left:right] = crop_masks[0, order].numpy()
        return list(masks)
