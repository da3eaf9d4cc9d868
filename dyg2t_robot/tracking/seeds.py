"""Where the first frame's Gaussians begin."""

import numpy as np
import torch

from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.gaussians.model import Gaussians
from dyg2t_robot.perception.labels import OBJECT, Labels, pixels_under
from hardware.arrays import on_host
from hardware.pinhole import Pinhole
from hardware.settings import Points


def seed_gaussians(
    points_m: Points,
    spacing_m: float,
    cameras: dict[str, Pinhole],
    snapshot: Snapshot,
    labels: dict[str, Labels],
    device: torch.device,
) -> Gaussians:
    """Round Gaussians, each with the mean colour that the masks show at its place."""
    sums, counts = np.zeros((len(points_m), 3)), np.zeros((len(points_m), 1))
    for name, image in labels.items():
        label, in_view = pixels_under(cameras[name], image, points_m)
        shown = (in_view & (label == OBJECT))[:, None]
        sums += shown * pixels_under(cameras[name], on_host(snapshot.frames[name].rgb), points_m)[0]
        counts += shown
    colours = np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum(0) / max(counts.sum(), 1)) / 255
    means_m, rgb = (
        torch.as_tensor(array, dtype=torch.float32, device=device) for array in (points_m, colours)
    )
    ones = torch.ones_like(means_m)
    return Gaussians(means_m, ones.diag_embed(), 0.45 * spacing_m * ones, 0.7 * ones[:, 0], rgb)
