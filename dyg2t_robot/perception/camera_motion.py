"""Detects that a camera has moved along the table, which its depth cannot show."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from dyg2t_robot.perception.labels import Mask

_WIDTH_PX = 320
_FINE_SIGMA_PX, _COARSE_SIGMA_PX = 1.0, 3.0
_MIN_SAMPLE_COUNT = 500
# Unrelated textures agree in sign at half of their pixels.
_REPEATABLE_AGREEMENT, _MOVED_AGREEMENT = 0.9, 0.7
_MIN_CONTRAST_RATIO = 0.2


class TextureMonitor:
    """Compares the table's texture with that of the first frame. A table with none never raises an alarm."""

    def __init__(self, rgb: UInt8[np.ndarray, "height width 3"], background: Mask) -> None:
        texture, is_background = _extract_texture(rgb, background)
        self._contrast = float(np.median(np.abs(texture[is_background]))) if is_background.any() else 0.0
        self._is_textured = is_background & (np.abs(texture) > self._contrast)
        self._first_rgb, self._signs, self._is_repeatable = rgb, texture > 0, False

    def detect_motion(self, rgb: UInt8[np.ndarray, "height width 3"], background: Mask) -> bool:
        texture, is_background = _extract_texture(rgb, background)
        if len(values := texture[is_compared := is_background & self._is_textured]) < _MIN_SAMPLE_COUNT:
            return False
        agreement = np.mean((values > 0) == self._signs[is_compared])
        # The first frame agrees with itself even if its texture is only noise.
        self._is_repeatable |= bool(rgb is not self._first_rgb and agreement > _REPEATABLE_AGREEMENT)
        # A dark image has lost its texture, and says nothing about motion.
        has_contrast = np.median(np.abs(values)) > _MIN_CONTRAST_RATIO * self._contrast
        return bool(self._is_repeatable and has_contrast and agreement < _MOVED_AGREEMENT)


def _extract_texture(
    rgb: UInt8[np.ndarray, "height width 3"], background: Mask
) -> tuple[Float[np.ndarray, "rows columns"], Mask]:
    """Return a small band-passed gray image, and where `background` covers it."""
    size_px = _WIDTH_PX, _WIDTH_PX * rgb.shape[0] // rgb.shape[1]
    gray = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size_px, interpolation=cv2.INTER_AREA)
    fine, coarse = (
        cv2.GaussianBlur(gray.astype(np.float32), (0, 0), sigma)
        for sigma in (_FINE_SIGMA_PX, _COARSE_SIGMA_PX)
    )
    return fine - coarse, cv2.resize(background.view(np.uint8), size_px, interpolation=cv2.INTER_NEAREST) > 0
