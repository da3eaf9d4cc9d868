"""Runs the tracker over a simulated episode, perhaps with something taken away, and scores it."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from benchmarks.spread import SPREAD
from benchmarks.truth import track_errors
from calibration.record import Calibration
from dyg2t_robot.collect import collect
from dyg2t_robot.config import load_settings
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import Episode, Snapshot
from dyg2t_robot.perception.labels import OBJECT
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.tracker import Tracker


def moves_of(
    folder: Path, object: str, episodes: int, moves: int, seed: int, images: bool, **sim: Any
) -> Path:
    record = {"moves_per_episode": moves, "images": images}
    (config := folder.with_suffix(".yaml")).write_text(yaml.safe_dump({"sim": sim, "record": record}))
    return collect(episodes * moves, folder, object=object, config=config, seed=seed, **vars(SPREAD.get()))


def episodes_of(folder: Path, count: int, pushes: int, seed: int, **sim: Any) -> list[Episode]:
    return Dataset(moves_of(folder, "rope", count, pushes, seed, True, **sim)).episodes()


def covered(snapshot: Snapshot) -> Snapshot:
    """As if a grey sheet hung in front of every camera."""
    frames = {
        n: replace(f, rgb=np.full_like(f.rgb, 90), depth=np.full_like(f.depth, 100))
        for n, f in snapshot.frames.items()
    }
    return replace(snapshot, frames=frames)


def with_masks(episode: Episode, snapshot: Snapshot) -> Snapshot:
    """Stands in for a user's masks, with those that depth gives."""
    tracker = Tracker(episode.calibration, load_settings().without_gaussians())
    labels = tracker.update(snapshot).foreground.labels
    return replace(snapshot, masks={name: image == OBJECT for name, image in labels.items()})


def trial(
    episode: Episode,
    settings: Settings,
    frames: int | None = None,
    cameras: Sequence[int] = range(4),
    hidden: Sequence[int] = (),
) -> dict[str, float]:
    used = {f"camera_{index}": episode.calibration.cameras[f"camera_{index}"] for index in cameras}

    def snapshots() -> Iterable[Snapshot]:
        for index, snapshot in enumerate(islice(episode.snapshots(), frames)):
            snapshot = replace(snapshot, frames={name: snapshot.frames[name] for name in used})
            if index == 0 and not settings.masks.use_depth:
                snapshot = with_masks(episode, snapshot)
            yield covered(snapshot) if index in hidden else snapshot

    return scored(
        episode.folder, episode.calibration.model_copy(update={"cameras": used}), settings, snapshots()
    )


def scored(
    folder: Path,
    calibration: Calibration,
    settings: Settings,
    snapshots: Iterable[Snapshot],
    device: str = "cpu",
) -> dict[str, float]:
    """Times the tracker from images to tracks, both on the host, and scores it by the folder's truth."""
    tracker, rows = Tracker(calibration, settings, device=torch.device(device)), []
    for snapshot in snapshots:
        began_s = time.perf_counter()
        seen = tracker.update(snapshot)
        assert seen.estimate, f"{folder}: {tracker.missing()}"
        rows.append((snapshot.time_s, seen.estimate.points_m, seen.found, time.perf_counter() - began_s))
    times_s, points_m, found, seconds = map(np.array, zip(*rows, strict=True))
    timing = {"first_frame_s": seconds[0], "frame_s": seconds[1:].mean(), "worst_frame_s": seconds[1:].max()}
    timing["lost_frames"] = (~found).sum()
    return track_errors(folder, times_s, points_m, calibration.cameras.values()) | {
        k: float(v) for k, v in timing.items()
    }
