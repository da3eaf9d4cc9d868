"""Morphology on boolean masks, with square kernels."""

import cv2
import numpy as np
from jaxtyping import Float

from dyg2t_robot.perception.labels import Mask

Window = tuple[slice, slice]  # rows and columns


def dilate_mask(mask: Mask, radius_px: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), _create_kernel(radius_px)).view(bool)


def erode_mask(mask: Mask, radius_px: int) -> Mask:
    return cv2.erode(mask.view(np.uint8), _create_kernel(radius_px)).view(bool)


def close_mask(mask: Mask, radius_px: int) -> Mask:
    closed, window = np.zeros_like(mask), find_window(mask, radius_px + 1)
    closed[window] = erode_mask(dilate_mask(mask[window], radius_px), radius_px)
    return closed


def compute_local_max(
    image: Float[np.ndarray, "height width"], radius_px: int
) -> Float[np.ndarray, "height width"]:
    return cv2.dilate(image, _create_kernel(radius_px))


def select_components(mask: Mask, markers: Mask | None = None, min_pixel_count: int = 1) -> Mask:
    """Keep the connected components that have `min_pixel_count` pixels among `markers` (default: all)."""
    selected, window = np.zeros_like(mask), find_window(mask)
    if (crop := mask[window]).size:
        count, components = cv2.connectedComponents(crop.astype(np.uint8))
        counted = crop if markers is None else crop & markers[window]
        is_selected = np.bincount(components[counted], minlength=count) >= min_pixel_count
        selected[window][crop] = is_selected[components[crop]]
    return selected


def find_window(mask: Mask, margin_px: int = 0) -> Window:
    """Return the rows and columns of the mask's bounding box, grown by `margin_px`."""
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    return (
        slice(max(top - margin_px, 0), top + height + margin_px),
        slice(max(left - margin_px, 0), left + width + margin_px),
    )


def _create_kernel(radius_px: int) -> np.ndarray:
    return np.ones((2 * radius_px + 1,) * 2, np.uint8)
