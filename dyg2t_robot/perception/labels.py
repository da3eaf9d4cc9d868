"""What each pixel shows, and a camera's memory of the object's colours."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy.ndimage import gaussian_filter

from hardware.arrays import cast
from hardware.jit import compile_kernel
from hardware.pinhole import Pinhole
from hardware.settings import Points

# UNKNOWN pixels are hidden or doubtful, and no image term looks at them. The values suit a PNG.
BACKGROUND, UNKNOWN, OBJECT = 0, 128, 255
Labels = UInt8[np.ndarray, "height width"]
Mask = Bool[np.ndarray, "height width"]
Colours = UInt8[np.ndarray, "*pixels 3"]

_DROPPED_BITS = 3
_BINS = 256 >> _DROPPED_BITS


def as_labels(is_object: Mask, is_background: Mask) -> Labels:
    """The first mask wins, and what neither holds is unknown."""
    return cast(is_object, "uint8") * OBJECT | cast(~is_background, "uint8") * UNKNOWN


def _bins(rgb: Colours) -> np.ndarray:
    red, green, blue = (cast(rgb[..., channel] >> _DROPPED_BITS, "int16") for channel in range(3))
    return cast((red * _BINS + green) * _BINS + blue, "int64")


class ColourModel:
    """Histograms of the object's colours and of everything else's."""

    def __init__(self, of_object: Colours, of_others: Colours) -> None:
        inside, outside = (
            gaussian_filter(
                np.bincount(_bins(rgb), minlength=_BINS**3).reshape(3 * [_BINS]) / max(len(rgb), 1), 0.7
            )
            for rgb in (of_object, of_others)
        )
        # A colour that neither has shown gets one half.
        self._table = ((inside + 1e-6) / (inside + outside + 2e-6)).astype(np.float32)

    def chance_of_object(self, rgb: Colours) -> Float[np.ndarray, "*pixels"]:
        return _look_up_colors(np.ascontiguousarray(rgb).reshape(-1, 3), self._table).reshape(rgb.shape[:-1])


@compile_kernel(nogil=True)
def _look_up_colors(
    rgb: UInt8[np.ndarray, "pixels 3"], table: Float[np.ndarray, "red green blue"]
) -> Float[np.ndarray, " pixels"]:
    values = np.empty(len(rgb), np.float32)
    for index in range(len(rgb)):
        red, green, blue = rgb[index, 0], rgb[index, 1], rgb[index, 2]
        values[index] = table[red >> _DROPPED_BITS, green >> _DROPPED_BITS, blue >> _DROPPED_BITS]
    return values


def pixels_under(camera: Pinhole, image: np.ndarray, points_m: Points) -> tuple[np.ndarray, np.ndarray]:
    """Each point's pixel, and whether it has one."""
    column, row, depth_m = camera.project(points_m).T
    at = (
        np.clip(np.round(row), 0, camera.height - 1).astype(int),
        np.clip(np.round(column), 0, camera.width - 1).astype(int),
    )
    return image[at], (depth_m > 0) & (np.abs(row - at[0]) < 1) & (np.abs(column - at[1]) < 1)


def inside_masks(
    points_m: Points, cameras: dict[str, Pinhole], labels: dict[str, Labels], votes_needed: int = 2
) -> np.ndarray:
    """Points that no camera sees against the background, give or take a pixel, and some see in a mask."""
    possible, votes = np.ones(len(points_m), bool), np.zeros(len(points_m))
    for name, image in labels.items():
        label, in_view = pixels_under(cameras[name], cv2.dilate(image, np.ones((3, 3), np.uint8)), points_m)
        possible &= ~in_view | (label != BACKGROUND)
        votes += in_view & (label == OBJECT)
    return possible & (votes >= min(votes_needed, len(labels)))
