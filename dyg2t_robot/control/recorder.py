"""Writes one episode, move by move. `collect` and `plan` both use this."""

from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from calibration.record import Calibration
from dyg2t_robot.control.progress import MoveProgress
from dyg2t_robot.episodes.recording import Episode, Snapshot
from dyg2t_robot.episodes.tracks import TRACK_FILE
from dyg2t_robot.files import write_arrays
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.object_state import encode_last_state, select_measured_estimate, write_object_file
from dyg2t_robot.tracking.rows import MEMORY_FILE, track_arrays, track_constants, track_row
from dyg2t_robot.tracking.stages import Estimate
from dyg2t_robot.tracking.tracker import Observation
from hardware.sweep import Move


class Recorder:
    """With `tracked`, or with no images to track later, the live tracks are kept as the episode's own."""

    def __init__(
        self,
        folder: Path,
        calibration: Calibration,
        settings: Settings,
        memory: dict[str, np.ndarray],
        tracked: bool = False,
    ) -> None:
        self._episode = Episode.create(folder, calibration, {"settings": settings.model_dump()})
        self._images, self._tracked = settings.record.images, tracked or not settings.record.images
        self._constants = track_constants(calibration, settings)
        self._rows: list[dict[str, Any]] = []
        self._settings = settings
        self._measured: Estimate | None = None
        if memory:
            write_arrays(folder / MEMORY_FILE, **memory)

    def add(self, move: Move, observations: list[Observation]) -> None:
        """`observations` are all since the last move: a look, the frames of this one, and a look."""
        if self._tracked:
            self._write_tracks([observation for observation in observations if observation.estimate])
        self._episode.add_move(move, self._select_snapshots(observations))

    def add_partial_move(self, progress: MoveProgress, observations: list[Observation]) -> None:
        """Store a move that ended early with its own track file, which `train` and `evaluate` do not read."""
        self._episode.add_move(progress.move, self._select_snapshots(observations), progress.describe())
        if rows := [track_row(observation) for observation in observations if observation.estimate]:
            path = self._episode.partial_move_directory / TRACK_FILE
            write_arrays(path, **track_arrays(rows, self._constants))

    def _select_snapshots(self, observations: list[Observation]) -> list[Snapshot]:
        return [observation.snapshot for observation in observations] if self._images else []

    def _write_tracks(self, observations: list[Observation]) -> None:
        if not observations:
            return
        self._rows += map(track_row, observations)
        self._measured = reduce(select_measured_estimate, observations, self._measured)
        assert self._measured is not None
        write_object_file(self._episode.folder, self._measured, self._settings)
        constants = self._constants | encode_last_state(observations[-1])
        write_arrays(self._episode.folder / TRACK_FILE, **track_arrays(self._rows, constants))
