"""Operations on masks: OpenCV's for numpy arrays, and the same in torch for tensors."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hardware.arrays import Array


def dilated(mask: Array, size_px: int) -> Array:
    """By a square of odd size."""
    if isinstance(mask, Tensor):
        return functional.max_pool2d(mask[None].float(), size_px, 1, size_px // 2)[0] > 0
    return cv2.dilate(mask.view(np.uint8), np.ones((size_px, size_px), np.uint8)).view(bool)


def distances_px(mask: Array) -> Array:
    """How far each pixel is from one outside the mask. OpenCV's is up to 5% short."""
    if not isinstance(mask, Tensor):
        return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)
    rows, columns = (torch.arange(size, dtype=torch.float32, device=mask.device) for size in mask.shape)
    before = columns.where(~mask, -1e6).cummax(1).values
    after = columns.where(~mask, 1e6).flip(1).cummin(1).values.flip(1)
    sideways = (columns - before).minimum(after - columns)
    return (sideways.square() + (rows[:, None] - rows).square()[..., None]).amin(1).sqrt()
