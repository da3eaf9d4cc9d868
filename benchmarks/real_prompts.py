"""Masks from text on real RGB-D frames: cables through the tracker, and scenes without the object."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from benchmarks.cable_metrics import score_cable
from benchmarks.real_scene import DETECTOR
from dyg2t_robot.config import load_settings
from dyg2t_robot.convert import convert
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import Episode, read_depth, read_image, read_mask
from dyg2t_robot.perception.text_segmentation import Prompter
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.tracker import Tracker
from hardware.pinhole import Pinhole
from hardware.protocols import Frame

CABLE_PROMPT = "purple cable"
TUNING_FRAMES = ("frame_03", "frame_09", "frame_12", "frame_16", "frame_21", "frame_28")
# SAM segments every candidate of these, which takes half a minute for each.
_ERASED_FRAMES = ("frame_05", "frame_15", "frame_24")
_ERASE_SIZE_PX = 31

View = tuple[Frame, Pinhole]


def create_prompter(text: str, detector: str = DETECTOR) -> Prompter:
    return Prompter(text, load_settings(flags={"prompt": {"detector": detector}}).prompt, torch.device("cpu"))


def import_without_masks(recording: Path, scratch: Path) -> Episode:
    source = shutil.copytree(
        recording,
        scratch / "source" / recording.name,
        ignore=shutil.ignore_patterns("mask"),
        dirs_exist_ok=True,
    )
    (episode,) = Dataset(convert(source, "rgbd", scratch / recording.name)).episodes()
    return episode


def track_cable(episode: Episode, prompter: Prompter) -> Chain | None:
    """Return None if the tracker reports the cable as not found."""
    settings = load_settings(stored=episode.manifest.own_settings)
    observation = Tracker(episode.calibration, settings, prompter=prompter).update(next(episode.snapshots()))
    shape = observation.estimate.shape if observation.found and observation.estimate else None
    return shape if isinstance(shape, Chain) else None


def read_table_views(directory: Path) -> dict[str, View]:
    views = {}
    for name, entry in json.loads((directory / "cameras.json").read_text()).items():
        camera = Pinhole(**entry["camera"])
        rgb = read_image(directory / f"{name}.jpg", cv2.IMREAD_COLOR_RGB)
        views[name] = Frame(0.0, rgb, read_depth(directory / f"{name}_depth.png", camera)), camera
    return views


def _read_view(episode: Episode) -> View:
    ((name, frame),) = next(episode.snapshots()).frames.items()
    return frame, episode.calibration.cameras[name]


def _erase_cable(view: View, mask_path: Path) -> View:
    """Inpaint the cable, which leaves the belt's seam, its rails and the gripper's fingers."""
    frame, camera = view
    region = cv2.dilate(read_mask(mask_path, camera).view(np.uint8), np.ones((_ERASE_SIZE_PX,) * 2, np.uint8))
    rgb = cv2.inpaint(frame.rgb, region, 3, cv2.INPAINT_TELEA)
    return replace(frame, rgb=rgb, depth=frame.depth * (region == 0)), camera


def count_false_alarms(text: str, views: list[View]) -> dict[str, int]:
    prompter = create_prompter(text)
    masks = [
        prompter.segment_object({"view": frame}, {"view": camera}, "chain", 1) for frame, camera in views
    ]
    return {"frame_count": len(views), "false_alarm_count": sum(map(bool, masks))}


def measure(scratch: Path) -> dict[str, Any]:
    data_directory = Path(os.environ["DYG2T_TEST_DATA"])
    cable_directory, prompter = data_directory / "d405-cable", create_prompter(CABLE_PROMPT)
    shutil.rmtree(scratch := scratch / "real_prompts", ignore_errors=True)
    cables, views = {}, {}
    for name, expected in json.loads((cable_directory / "expected.json").read_text()).items():
        episode = import_without_masks(cable_directory / name, scratch)
        chain, views[name] = track_cable(episode, prompter), _read_view(episode)
        cables[name] = {"used_for_tuning": name in TUNING_FRAMES, "expected_length_m": expected["length_m"]}
        cables[name] |= {"length_m": chain.length_m} | score_cable(chain, expected) if chain else {}
    erased_views = [
        _erase_cable(views[name], cable_directory / name / "mask/0000.png") for name in _ERASED_FRAMES
    ]
    table_views = list(read_table_views(data_directory / "realsense-tables").values())
    return {
        "prompt": CABLE_PROMPT,
        "detector": DETECTOR,
        "cables": cables,
        "absent": {
            "tables": count_false_alarms("rope", table_views),
            "wrong_text": count_false_alarms("banana", list(views.values())),
            "erased_cable": count_false_alarms(CABLE_PROMPT, erased_views),
        },
    }
