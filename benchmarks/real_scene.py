"""Prompted masks and the first frame's fit, on four photographs of a real rope."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from calibration.record import Calibration
from dyg2t_robot.config import load_settings
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.gaussians.render import View, render
from dyg2t_robot.importers.gs_demo import read_gs_dynamics
from dyg2t_robot.perception.text_segmentation import Prompter
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.tracker import Tracker
from dyg2t_robot.video.scores import jaccard, psnr_db

DETECTOR = "google/owlvit-base-patch32"


def fit_scores(
    calibration: Calibration, snapshot: Snapshot, settings: Settings, left_out: str | None = None
) -> dict[str, float]:
    """PSNR inside the mask and IoU: of the view left out, or else the mean of all."""
    used = {name: camera for name, camera in calibration.cameras.items() if name != left_out}
    shown = replace(
        snapshot, frames={n: snapshot.frames[n] for n in used}, masks={n: snapshot.masks[n] for n in used}
    )
    began_s = time.perf_counter()
    estimate = (
        Tracker(calibration.model_copy(update={"cameras": used}), settings, has_depth=False)
        .update(shown)
        .estimate
    )
    seconds, scores = time.perf_counter() - began_s, []
    assert estimate and estimate.gaussians and estimate.gains is not None
    gains = dict(zip(used, estimate.gains.exp().numpy(), strict=True))
    for name in [left_out] if left_out else used:
        image, mask = (
            render(estimate.gaussians, [View.of(calibration.cameras[name])])[0].numpy(),
            snapshot.masks[name],
        )
        drawn = image[mask, :3] * gains.get(name, 1)
        scores.append(
            (psnr_db(drawn, snapshot.frames[name].rgb[mask] / 255), jaccard(image[..., 4] > 0.5, mask))
        )
    psnr, iou = np.mean(scores, axis=0)
    return {"psnr_db": psnr, "iou": iou, "seconds": seconds, "gaussians": len(estimate.gaussians)}


def measure(scratch: Path) -> dict[str, Any]:
    calibration, snapshot = read_gs_dynamics(Path(os.environ["DYG2T_TEST_DATA"]) / "real-rope")
    settings, began_s = load_settings(flags={"prompt": {"detector": DETECTOR}}), time.perf_counter()
    masks = Prompter("rope", settings.prompt, torch.device("cpu")).segment_object(
        snapshot.frames, calibration.cameras, "chain", 4
    )
    return {
        "prompt_seconds": time.perf_counter() - began_s,
        "prompted_iou": {name: jaccard(masks[name], mask) for name, mask in snapshot.masks.items()},
        "left_out": {name: fit_scores(calibration, snapshot, settings, name) for name in calibration.cameras},
        "fit": fit_scores(calibration, snapshot, settings),
    }
