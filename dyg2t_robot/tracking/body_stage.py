"""The tracker's stage for cloth and toys. Their Gaussians ride on the mesh, and do not steer it."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial import KDTree

from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.gaussians.model import Gaussians
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.tracking.body import Body
from dyg2t_robot.tracking.body_tracker import BodyTracker, Memory
from dyg2t_robot.tracking.forms import find_body
from dyg2t_robot.tracking.mesh.completion import complete_solid
from dyg2t_robot.tracking.stages import Estimate, Stage
from hardware.arrays import beside
from hardware.settings import Points
from hardware.transforms import unit
from hardware.triangles import area_vectors


class Riders:
    """Each Gaussian keeps its place in the frame of the nearest triangle."""

    def __init__(self, gaussians: Gaussians, body: Body) -> None:
        self._first, means_m = gaussians, gaussians.means_m.cpu().numpy()
        nearest = KDTree(body.nodes_m[body.form.faces].mean(1)).query(means_m)[1]
        self._faces = beside(gaussians.means_m, nearest)
        centres_m, frames = self._frames(body)
        self._local = frames.mT @ torch.cat(
            [gaussians.rotations, (gaussians.means_m - centres_m)[..., None]], -1
        )

    def _frames(self, body: Body) -> tuple[Float[torch.Tensor, "n 3"], Float[torch.Tensor, "n 3 3"]]:
        corners_m = body.nodes_m[body.form.faces]
        along, normal = (
            unit(corners_m[:, 1] - corners_m[:, 0]),
            unit(area_vectors(body.nodes_m, body.form.faces)),
        )
        frames = self._first.means_m.new_tensor(
            np.stack([corners_m.mean(1), along, np.cross(normal, along), normal], -1)
        )
        taken = frames.index_select(0, self._faces)
        return taken[..., 0], taken[..., 1:]

    def on(self, body: Body) -> Gaussians:
        centres_m, frames = self._frames(body)
        placed = frames @ self._local
        return replace(self._first, means_m=centres_m + placed[..., 3], rotations=placed[..., :3])


class BodyStage(Stage):
    _tracker: BodyTracker | None = None
    _riders: Riders | None = None

    def update(self, snapshot: Snapshot, seen: Foreground) -> Estimate | None:
        settings = self._settings
        if self._tracker is None:
            if (body := self._fit_body(seen)) is None:
                return None
            self._tracker = BodyTracker(body, settings.track.mesh, self._model)
        evidence, body = self._tracker.update(snapshot, seen), self._tracker.body
        if self._riders is None and settings.gaussians.drive == "nodes":
            self._riders = Riders(self._fit(seen.on_host.cloud_m, snapshot, seen)[0], body)
        gaussians = self._riders.on(body) if self._riders else None
        confidence = evidence.compute_confidence(is_at_rest=not snapshot.moving)
        points_m = body.surface(settings.track.points)
        failure = evidence.describe_failure() if confidence < settings.track.min_confidence else None
        return Estimate(points_m, confidence, body, gaussians, self._gains, self._tracker.held, failure)

    def locate(self, seen: Foreground) -> Points | None:
        body = self._tracker.body if self._tracker else self._fit_body(seen)
        return None if body is None else body.surface(self._settings.track.points)

    def _fit_body(self, foreground: Foreground) -> Body | None:
        settings, foreground = self._settings.track, foreground.on_host
        cloud_m = complete_solid(foreground) if settings.body == "solid" else foreground.cloud_m
        return find_body(cloud_m, settings, has_ramps=False)

    def memory(self) -> Memory:
        return self._tracker.memory() if self._tracker else {}

    def recall(self, memory: Memory) -> None:
        self._tracker = BodyTracker.recall(memory, self._settings.track.mesh, self._model)
