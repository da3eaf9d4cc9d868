"""Carries the tracks and the Gaussians through moves, by the model's predictions alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial import KDTree

from dyg2t_robot.dynamics.clips import Clip, grasped_points
from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.dynamics.predictor import skin_for
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.dynamics.windows import KeyTracks, Window, collate
from dyg2t_robot.gaussians.model import Gaussians
from hardware.settings import Points


@dataclass(frozen=True)
class Shape:
    points_m: Points
    gaussians: Gaussians


def through_move(model: Model, shape: Shape, clip: Clip, keys: KeyPoints | None) -> Iterator[Shape]:
    """The shape in each frame of a move that begins at rest.

    With no `keys` they are sampled afresh from the present shape (GS-Dynamics' supplement, §3.2).
    """
    keys = keys or KeyPoints.choose(shape.points_m, model.settings)
    now_m = np.repeat(shape.points_m[None], len(clip.frames), 0)
    touching = replace(clip, taken=grasped_points(now_m, clip.tools_m, clip.held)).from_contact(
        shape.points_m
    )
    still = replace(touching, frames=np.zeros_like(touching.frames))
    window = Window.to_end(KeyTracks.of(keys, now_m[:1]), still, 0, model.settings)
    return along(model, shape, window, clip.times_s)


def along(model: Model, shape: Shape, window: Window, times_s: np.ndarray) -> Iterator[Shape]:
    """The shape at these times of a window that begins with it."""
    keys_m = window.keys_at(times_s, model.network(collate([window], model.device)[0])[0].cpu().numpy())
    keys = window.key_tracks.keys

    # A Gaussian belongs to the same key points as the track nearest to it.
    gaussians, count = shape.gaussians, len(shape.points_m)
    means_m = gaussians.means_m.cpu().numpy()
    owners = np.concatenate([np.arange(count), KDTree(shape.points_m).query(means_m)[1]])
    skin = skin_for(model, keys, shape.points_m, owners, np.concatenate([shape.points_m, means_m]))
    for frame_m in torch.as_tensor(keys_m, dtype=torch.float32, device=model.device)[:, None]:
        moved_m, turns = skin(frame_m)[0], skin.turns(frame_m)[0, count:].to(gaussians.rotations)
        moved = replace(gaussians, means_m=moved_m[count:].to(turns), rotations=turns @ gaussians.rotations)
        yield Shape(moved_m[:count].cpu().numpy(), moved)
