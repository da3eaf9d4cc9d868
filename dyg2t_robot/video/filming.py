"""Films one episode as the model predicts it."""

from collections.abc import Iterator

import cv2
import numpy as np

from dyg2t_robot.dynamics.cleaning import fill_gaps
from dyg2t_robot.dynamics.clips import Clip, cut
from dyg2t_robot.dynamics.evaluation import Prediction, score_mm
from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.dynamics.windows import KeyTracks, Window
from dyg2t_robot.episodes.appearance import Appearance
from dyg2t_robot.episodes.recording import Episode, Snapshot
from dyg2t_robot.episodes.tracks import TRACK_FILE, Tracks
from dyg2t_robot.gaussians.render import View, render
from dyg2t_robot.reports.drawing import PREDICTED, Picture, label
from dyg2t_robot.video.rollout import Shape, along, through_move
from dyg2t_robot.video.scores import Lpips, score_view
from hardware.settings import Points

_BACKDROP = 0.8


def _extent(image: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that hold the object, which covers little of a picture. Never none."""
    left, top, width, height = cv2.boundingRect((image[..., 4] > 0).view(np.uint8))
    return np.s_[top : top + max(height, 1), left : left + max(width, 1)]


class Film:
    """Its generators yield the video's frames, from one camera. `scores` then holds all cameras' scores."""

    def __init__(
        self, episode: Episode, model: Model, camera: str, resample: bool, lpips: Lpips | None
    ) -> None:
        self._episode, self._model, self._camera, self._lpips = episode, model, camera, lpips
        self._cameras, self._appearance = episode.calibration.cameras, Appearance(episode.folder)
        self.tracks = fill_gaps(Tracks.load(episode.folder / TRACK_FILE, episode.folder.name))
        self._keys = None if resample else KeyPoints.choose(self.tracks.rest, model.settings)
        self.clips = [
            clip
            for clip in cut(self.tracks, model.settings.step_s)
            if clip.from_rest or (self.tracks.move is None and clip.first_known(model.settings))
        ]
        self.scores: list[dict[str, float]] = []

    def _tracked(self, frame: int) -> Shape:
        return Shape(self.tracks.points[frame], self._appearance.gaussians(frame, self._model.device))

    def _predicted(self, clip: Clip, row: int, shape: Shape) -> Iterator[Shape]:
        if clip.from_rest:
            return through_move(self._model, shape, clip, self._keys)
        keys = KeyPoints.choose(self.tracks.rest, self._model.settings)
        window = Window.to_end(KeyTracks.of(keys, self.tracks.points), clip, row, self._model.settings)
        return along(self._model, shape, window, clip.times_s[row:])

    def recorded(self, open_loop_moves: int) -> Iterator[Picture]:
        """The recording with the prediction's outline, beside the prediction."""
        self._model.require_steps_in(self.tracks)
        snapshots = self._episode.snapshots()
        for index, clip in enumerate(self.clips):
            frames = clip.frames[(row := clip.first_known(self._model.settings) or 0) :]
            if index % open_loop_moves == 0 or not clip.from_rest:
                shape = began = self._tracked(frames[0])
            for frame, now in zip(frames, self._predicted(clip, row, shape), strict=True):
                snapshot = next(found for found in snapshots if found.time_s == self.tracks.times[frame])
                drawn = self._draw(now)
                if frame != frames[0]:
                    self._score(drawn, snapshot, frame)
                yield self._beside(snapshot, drawn[self._camera], self.tracks.tools[frame])
            shape = now
            ends_m = began.points_m, shape.points_m, self.tracks.points[frame]
            self.scores.append(score_mm(Prediction(frames[0], frame, *ends_m)))

    def _score(self, drawn: dict[str, np.ndarray], snapshot: Snapshot, frame: int) -> None:
        for name, image in drawn.items():
            if (labels := self._appearance.labels(frame, name)) is not None:
                recorded = snapshot.frames[name].rgb
                self.scores.append(score_view(image[..., :3], image[..., 4], recorded, labels, self._lpips))

    def _beside(self, snapshot: Snapshot, image: np.ndarray, tips_m: Points) -> Picture:
        recording, covered = snapshot.frames[self._camera].rgb.copy(), (image[..., 4] > 0.5).view(np.uint8)
        outline = cv2.findContours(covered, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        cv2.drawContours(recording, outline, -1, PREDICTED, 1, cv2.LINE_AA)
        return np.hstack([label(recording, "Recorded"), self._picture(image, tips_m)])

    def given(self, clips: list[Clip]) -> Iterator[Picture]:
        """From the episode's first frame."""
        shape = self._tracked(0)
        for clip in clips:
            for tools_m, now in zip(
                clip.tools_m, through_move(self._model, shape, clip, self._keys), strict=True
            ):
                yield self._picture(self._draw(now)[self._camera], tools_m)
            shape = now

    def _draw(self, shape: Shape) -> dict[str, np.ndarray]:
        views = [View.of(camera) for camera in self._cameras.values()]
        images = [image.cpu().numpy() for image in render(shape.gaussians, views)]
        for image, gains in zip(images, self._appearance.camera_gains, strict=True):
            drawn = image[_extent(image)][..., :3]
            np.clip(drawn * gains, 0, 1, out=drawn)
        return dict(zip(self._cameras, images, strict=True))

    def _picture(self, image: np.ndarray, tips_m: Points) -> Picture:
        picture = np.full((*image.shape[:2], 3), round(255 * _BACKDROP), np.uint8)
        drawn = image[extent := _extent(image)]
        picture[extent] = cv2.convertScaleAbs(drawn[..., :3] + _BACKDROP * (1 - drawn[..., 4:]), alpha=255)
        for tip_m in tips_m:
            ends_px = self._cameras[self._camera].project(tip_m + np.array([[0, 0, 0], [0, 0, 0.06]]))
            tip, top = ends_px[:, :2].round().astype(int).tolist()
            cv2.line(picture, tip, top, PREDICTED, 5, cv2.LINE_AA)
        return label(picture, "Predicted")
