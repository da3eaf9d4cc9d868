"""Scores a predicted picture against a recorded one. Pixels that are hidden or doubtful do not count."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Float

from dyg2t_robot.perception.labels import OBJECT, UNKNOWN, Labels, Mask
from dyg2t_robot.reports.drawing import Picture

Rgb = Float[np.ndarray, "height width 3"]
Lpips = Callable[[Rgb, Rgb], float]

_BOUNDARY_SHARE = 0.008  # of the image's diagonal, as in the DAVIS benchmark
_BORDER_PX = 16


def psnr_db(first: Float[np.ndarray, "*n"], second: Float[np.ndarray, "*n"]) -> float:
    return float(-10 * np.log10(max(np.mean((first - second) ** 2), 1e-10)))


def ssim_map(first: Rgb, second: Rgb) -> Rgb:
    """With the usual Gaussian window of 11 pixels."""
    mean_a, mean_b, aa, bb, ab = (
        cv2.GaussianBlur(image, (11, 11), 1.5)
        for image in (first, second, first**2, second**2, first * second)
    )
    luminance = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
    return luminance * (2 * (ab - mean_a * mean_b) + 0.03**2) / (aa + bb - mean_a**2 - mean_b**2 + 0.03**2)


def jaccard(first: Mask, second: Mask) -> float:
    return float((first & second).sum() / (first | second).sum())


def boundary_f(first: Mask, second: Mask, tolerance_px: float) -> float:
    """The harmonic mean of the shares of each outline that lie near the other."""
    outlines = [
        mask & (cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)) == 0) for mask in (first, second)
    ]
    if not all(outline.any() for outline in outlines):
        return 0.0
    precision, recall = (
        np.mean(
            cv2.distanceTransform((~other).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[own]
            <= tolerance_px
        )
        for own, other in (outlines, outlines[::-1])
    )
    return float(2 * precision * recall / max(precision + recall, 1e-9))


def load_lpips() -> Lpips | None:
    """None unless the lpips package is installed and torch's cache holds AlexNet's weights."""
    if not (find_spec("lpips") and any(Path(torch.hub.get_dir()).glob("checkpoints/alexnet-*.pth"))):
        return None
    import lpips

    network = lpips.LPIPS(net="alex", verbose=False).requires_grad_(False)

    def distance(*pair: Rgb) -> float:
        # AlexNet needs 31 pixels each way, which a crop at the image's edge may lack.
        padded = (np.pad(rgb, [(0, max(32 - size, 0)) for size in rgb.shape[:2]] + [(0, 0)]) for rgb in pair)
        return float(
            network(*(torch.as_tensor(rgb).permute(2, 0, 1)[None].float() for rgb in padded), normalize=True)
        )

    return distance


def score_view(
    drawn: Rgb, alpha: np.ndarray, recorded: Picture, labels: Labels, lpips: Lpips | None
) -> dict[str, float]:
    """Both objects are put over black. PSNR and SSIM are means over the pixels that either covers."""
    known = labels != UNKNOWN
    predicted, masked = (alpha > 0.5) & known, labels == OBJECT
    if not masked.any():
        return {}
    left, top, width, height = cv2.boundingRect((predicted | masked).view(np.uint8))
    crop = np.s_[
        max(top - _BORDER_PX, 0) : top + height + _BORDER_PX,
        max(left - _BORDER_PX, 0) : left + width + _BORDER_PX,
    ]
    pair = (
        (drawn[crop] * known[crop][..., None]).astype(float),
        recorded[crop] * masked[crop][..., None] / 255,
    )
    predicted, masked, either = predicted[crop], masked[crop], (predicted | masked)[crop]
    j, f = (
        jaccard(predicted, masked),
        boundary_f(predicted, masked, _BOUNDARY_SHARE * np.hypot(*labels.shape)),
    )
    scores = {
        "psnr_db": psnr_db(pair[0][either], pair[1][either]),
        "ssim": float(ssim_map(*pair)[either].mean()),
    }
    return scores | {"j": j, "f": f, "j_and_f": (j + f) / 2} | ({"lpips": lpips(*pair)} if lpips else {})
