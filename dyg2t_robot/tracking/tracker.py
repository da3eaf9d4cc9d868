"""Follows the object through a stream of snapshots. `track`, `collect` and `plan` all use this."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from calibration.record import Calibration
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.perception.color_segmentation import ColorSegmenter
from dyg2t_robot.perception.depth_segmentation import DepthSegmenter, Views
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.perception.labels import OBJECT, Mask
from dyg2t_robot.perception.obstacle_cloud import compute_obstacle_cloud
from dyg2t_robot.perception.scene import find_clutter
from dyg2t_robot.perception.text_segmentation import Prompter
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.body_stage import BodyStage
from dyg2t_robot.tracking.diagnosis import diagnose_calibration, diagnose_detection, diagnose_images
from dyg2t_robot.tracking.failure import Failure
from dyg2t_robot.tracking.gaussian.tracker import FreeStage
from dyg2t_robot.tracking.rope.tracker import NodeStage
from dyg2t_robot.tracking.stages import Estimate
from hardware.arrays import Array, beside
from hardware.protocols import Frame
from hardware.settings import Box, Points

# With depth, the other cameras' masks follow from the geometry.
_PROMPTED_VIEWS = 2
_FOUND_WHEN = {
    "chain": "is clear of itself and of other things",
    "sheet": "lies flat, clear of other things",
    "solid": "is clear of other things",
}


@dataclass(frozen=True)
class Observation:
    snapshot: Snapshot
    foreground: Foreground
    estimate: Estimate | None  # None until the object has been seen
    found: bool
    failure: Failure | None = None  # set when the object is not found, or a camera has moved


class Tracker:
    """Masks each snapshot and hands it to a stage. The object is prompted for at first, and when lost."""

    def __init__(
        self,
        calibration: Calibration,
        settings: Settings,
        has_depth: bool = True,
        prompter: Prompter | None = None,
        device: torch.device | None = None,
        tensors: bool = False,
    ) -> None:
        """On a GPU, the stage works on tensors. `tensors` runs that code on the CPU too."""
        self._calibration, self._settings, self._prompter = calibration, settings, prompter
        self._has_depth = has_depth and settings.masks.use_depth
        drive, is_chain = settings.gaussians.drive, settings.track.body == "chain"
        self._depth_segmenter = DepthSegmenter(calibration, settings) if self._has_depth else None
        self._color_segmenter = ColorSegmenter(calibration)
        # A mesh needs depth. Without it, only free Gaussians can follow a cloth or a toy.
        free = drive == "free" or not (is_chain or self._has_depth)
        stage = FreeStage if free else NodeStage if is_chain else BodyStage
        device = device or torch.device("cpu")
        as_tensors = self._has_depth and (tensors or device.type != "cpu")
        self._model: Array = torch.zeros(0, device=device) if as_tensors else np.zeros(0)
        self._stage = stage(calibration.cameras, settings, self._has_depth, device, self._model)
        self._is_initialized = self._has_given_colors = False
        self._failure: Failure | None = None
        self.clutter: tuple[Box, ...] = ()

    @property
    def prompts(self) -> bool:
        return self._prompter is not None

    def memory(self) -> dict[str, np.ndarray]:
        return self._stage.memory()

    def recall(self, memory: dict[str, np.ndarray]) -> None:
        self._stage.recall(memory)

    def missing(self) -> str:
        """Return the message for a user whose object is not found, with the last frame's cause."""
        if self._is_initialized and self._failure:
            return f"the {self._settings.object} is lost: {self._failure.message}"
        if self._prompter:
            summary = f'nothing that is both a "{self._prompter.text}" and shaped like the object'
        else:
            summary = f"no {self._settings.object}"
        return f"the cameras show {summary}" + (f": {self._failure.message}" if self._failure else "")

    def update(self, snapshot: Snapshot) -> Observation:
        if not self._has_depth:
            frames = {
                name: replace(frame, depth=np.zeros_like(frame.depth))
                for name, frame in snapshot.frames.items()
            }
            snapshot = replace(snapshot, frames=frames)
        views = self._depth_segmenter.analyze_snapshot(snapshot) if self._depth_segmenter else {}
        if self._is_initialized:
            observation = self._observe(snapshot, views, snapshot.masks)
            # A network takes seconds, so it waits until the arm is still.
            if not observation.found and not snapshot.moving and (masks := self._prompt(snapshot)):
                if self._depth_segmenter:
                    self._depth_segmenter.learn_colors({name: views[name] for name in masks}, masks, None)
                observation = self._observe(snapshot, views, masks)
        else:
            observation = self._initialize(snapshot, views)
            self._is_initialized = observation.estimate is not None
        self._failure = observation.failure
        return observation

    def describe_miscalibration(self) -> str:
        """Return a clause to append to a run's reason for failing; empty if the calibration is good."""
        residual_m = self._depth_segmenter.measure_miscalibration_m() if self._depth_segmenter else 0.0
        if not residual_m:
            return ""
        return f". The calibration may be the cause: a camera is {1000 * residual_m:.0f} mm or more off"

    def compute_obstacles(self, foreground: Foreground, object_m: Points) -> Points:
        """Return the points that stand on the table, given the object's surface points."""
        return compute_obstacle_cloud(foreground, object_m, self._settings.masks.voxel_m)

    def _initialize(self, snapshot: Snapshot, views: Views) -> Observation:
        masks = self._prompt(snapshot) if self._prompter else snapshot.masks
        if self._prompter and not masks:
            return Observation(snapshot, Foreground({}, np.zeros((0, 3)), views), None, False)
        segmenter, rig = self._depth_segmenter, self._settings.rig
        if segmenter is None or (self._has_given_colors and not masks):
            return self._observe(snapshot, views, masks)
        segmenter.labelers.clear()
        self._stage.detection_failure = None
        self._has_given_colors, rejected = bool(masks), []
        for candidate in [masks] if masks else segmenter.propose_masks(views):
            foreground = segmenter.segment_views(views, candidate, rig.keep_out)
            if (object_m := self._stage.locate(foreground)) is not None:
                break
            rejected.append(foreground)
        else:
            segmenter.learn_colors(views, masks, None)
            largest = max(rejected, key=lambda foreground: len(foreground.cloud_m))
            return Observation(snapshot, largest, None, False, self._diagnose_detection(largest))
        segmenter.learn_colors(views, candidate, object_m)
        if masks or self._settings.masks.expect_clutter:
            # Depth alone may have shown only a part of the object, and the rest is no clutter.
            if rejected:
                foreground = segmenter.segment_views(views, {}, rig.keep_out)
                object_m = whole_m if (whole_m := self._stage.locate(foreground)) is not None else object_m
            self.clutter = find_clutter(self.compute_obstacles(foreground, object_m), object_m, rig)
        observation = self._observe(snapshot, views, masks)
        if masks and observation.estimate:
            self._stage.set_reference(segmenter.segment_views(views, {}, rig.keep_out + self.clutter))
        if observation.estimate:
            segmenter.camera_offset_m = observation.estimate.camera_offset_m
            # The first scene needs the wider margin around the arm too.
            if segmenter.measure_miscalibration_m():
                foreground = replace(observation.foreground, views=segmenter.analyze_snapshot(snapshot))
                return replace(observation, foreground=foreground)
        return observation

    def _observe(self, snapshot: Snapshot, views: Views, masks: dict[str, Mask]) -> Observation:
        if self._depth_segmenter:
            obstacles = self._settings.rig.keep_out + self.clutter
            foreground = self._depth_segmenter.segment_views(views, masks, obstacles)
        else:
            foreground = self._color_segmenter.segment_snapshot(snapshot, masks)
        estimate = self._stage.update(self._placed(snapshot), foreground.to_backend(self._model))
        if estimate is None:
            return Observation(snapshot, foreground, None, False, self._diagnose_detection(foreground))
        found = estimate.confidence >= self._settings.track.min_confidence
        # The other cameras may still track the object, but a rig with a moved camera must not go on.
        failure = diagnose_calibration(foreground)
        if not found:
            labelers = self._depth_segmenter.labelers if self._depth_segmenter else {}
            failure = failure or diagnose_images(views, labelers) or estimate.failure
        return Observation(snapshot, foreground, estimate, found, failure)

    def _diagnose_detection(self, foreground: Foreground) -> Failure:
        """Return why the stage finds no object in a first frame."""

        def locate_in_view(name: str) -> Points | None:
            assert self._depth_segmenter is not None
            views, masks = {name: foreground.views[name]}, {name: foreground.labels[name] == OBJECT}
            return self._stage.locate(self._depth_segmenter.segment_views(views, masks, ()))

        shape = Failure(
            "shape", f"nothing has the shape of one that {_FOUND_WHEN[self._settings.track.body]}"
        )
        return diagnose_detection(foreground, locate_in_view) or self._stage.detection_failure or shape

    def _placed(self, snapshot: Snapshot) -> Snapshot:
        if isinstance(self._model, np.ndarray):
            return snapshot
        # torch can do little with unsigned 16-bit numbers.
        frames = {
            name: Frame(frame.time_s, beside(self._model, frame.rgb), beside(self._model, frame.depth).int())
            for name, frame in snapshot.frames.items()
        }
        return replace(snapshot, frames=frames)

    def _prompt(self, snapshot: Snapshot) -> dict[str, Mask]:
        if self._prompter is None:
            return {}
        max_view_count = _PROMPTED_VIEWS if self._has_depth else len(snapshot.frames)
        return self._prompter.segment_object(
            snapshot.frames, self._calibration.cameras, self._settings.track.body, max_view_count
        )
