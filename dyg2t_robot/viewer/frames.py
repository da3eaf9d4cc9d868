"""An episode or a track file as moments. Images and Gaussians are read one frame at a time."""

import struct
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, Self
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import read_array_header_1_0, read_magic

from dyg2t_robot.control.progress import format_progress
from dyg2t_robot.episodes.manifests import FrameEntry
from dyg2t_robot.episodes.recording import Episode, state_from
from dyg2t_robot.episodes.tracks import TRACK_FILE, Tracks
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.files import read_manifest
from dyg2t_robot.viewer.moments import Choice, Moment, Sight, Splats, Tracked, spread
from hardware.settings import Box, Points
from hardware.sweep import Move

_TRAIL_FRAMES, _TRAILS = 12, 30
_MIN_POINTS = 4
_ZIP_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the two fields that follow it.


def path_of(move: dict[str, Any]) -> Move:
    """Of a move as move.json and result.json describe it."""
    return np.array([move["start"], *move.get("via", []), move["end"]], float).reshape(-1, 3)


class Frames:
    """The recorded frames of an episode; where it has none, or there is no episode, the tracked ones."""

    def __init__(
        self, episode: Episode | None, tracks: Tracks | None, fence: Box, is_partial: bool = False
    ) -> None:
        """With `is_partial`, the frames are those of the episode's partial move."""
        self._episode, self._tracks, self._fence = episode, tracks, fence
        self._recorded: list[tuple[Path, int, dict[str, Any]]] = []
        self._paths: dict[int, Move] = {}
        times_s, moves = [], []
        self._progress: dict[str, Any] | None = None
        directories = dict(enumerate(episode.moves() if episode else ()))
        if episode and is_partial:
            directories = {len(directories): episode.partial_move_directory}
        for number, folder in directories.items():
            with reading(folder / "move.json"):
                stored = read_manifest(folder / "move.json")
                self._paths |= {number: path_of(stored)} if "start" in stored else {}
                self._progress = stored.get("progress")
                for index, entry in enumerate(stored["frames"]):
                    self._recorded.append((folder, index, entry))
                    times_s.append(_time_s(entry))
                    moves.append(entry["move"])
        if tracks and not self._recorded:
            times_s = tracks.times.tolist()
            moves = [-1] * len(times_s) if tracks.move is None else tracks.move.tolist()
        self._times_s, self._moves = np.array(times_s), np.array(moves, int)
        # A move stays in view until the next one begins.
        self._latest = np.maximum.accumulate(np.maximum(self._moves, min(directories, default=0)))
        self.choice = cache(self._choice)
        self._gaussians = cache(_Gaussians)

    @classmethod
    def from_partial_move(cls, episode: Episode, fence: Box) -> Self | None:
        if not (directory := episode.partial_move_directory).is_dir():
            return None
        tracks = Tracks.load(path, directory.name) if (path := directory / TRACK_FILE).exists() else None
        return cls(episode, tracks, fence, is_partial=True)

    def moments(self) -> list[Callable[[], Moment]]:
        return [partial(self._moment, frame) for frame in range(len(self._times_s))]

    def _moment(self, frame: int) -> Moment:
        note, row = f"{self._times_s[frame] - self._times_s[0]:.2f} s", self._row(frame)
        tracked = None if row is None else self._tracked(row, self._known(row))
        sight = splats = None
        try:
            sight, splats = self._sight(frame), self._splats(row)
        except BadInput as error:  # The rest of the frame is still worth showing.
            note += f"; {error}"
        tools_m = self._tracks.tools[row] if self._tracks and row is not None else None
        return Moment(
            note + ("" if tracked else "; not tracked"),
            tracked,
            None if row is None else self._trails_m(row),
            tools_m,
            self._skeleton_m(frame, tools_m),
            sight,
            splats,
            self.choice(int(self._latest[frame])),
        )

    def _row(self, frame: int) -> int | None:
        """In the track file, which begins where the object is first found."""
        times_s = self._tracks.times if self._tracks else np.zeros(0)
        return next(iter(np.flatnonzero(np.abs(times_s - self._times_s[frame]) < 1e-5).tolist()), None)

    def _rest_m(self) -> Points:
        assert self._tracks is not None
        if self._tracks.given_rest is None:
            return self._tracks.points[self._tracks.valid.sum(1).argmax()]
        return self._tracks.given_rest

    def _known(self, *rows: int) -> np.ndarray:
        """The points that have no gap in these rows."""
        assert self._tracks is not None
        known = np.flatnonzero(self._tracks.valid[list(rows)].all(0) & np.isfinite(self._rest_m()).all(1))
        return known[spread(len(known))]

    def _tracked(self, row: int, known: np.ndarray) -> Tracked | None:
        assert self._tracks is not None
        points_m, rest_m = self._tracks.points[row, known], self._rest_m()[known]
        return Tracked(points_m.astype(float), rest_m.astype(float)) if len(known) >= _MIN_POINTS else None

    def _trails_m(self, row: int) -> np.ndarray:
        assert self._tracks is not None
        rows = range(max(row - _TRAIL_FRAMES, 0), row + 1)
        known = self._known(*rows)
        return self._tracks.points[rows.start : rows.stop, known[spread(len(known), _TRAILS)]]

    def _sight(self, frame: int) -> Sight | None:
        if not (self._episode and self._recorded):
            return None
        directory, index, entry = self._recorded[frame]
        with reading(directory):
            snapshot = self._episode.read_snapshot(directory, index, FrameEntry(**entry))
        return Sight.of(snapshot, self._episode.calibration, self._fence)

    def _splats(self, row: int | None) -> Splats | None:
        if self._progress:  # The episode's Gaussians are those of its complete moves.
            return None
        if row is None or not self._episode or not (path := self._episode.folder / "gaussians.npz").exists():
            return None
        with reading(path):
            return self._gaussians(path).at(row)

    def _skeleton_m(self, frame: int, tools_m: Points | None) -> np.ndarray | None:
        if not (self._episode and self._episode.calibration.mount and self._episode.calibration.tool):
            return None
        kinematics = self._episode.calibration.kinematics()
        if self._recorded and (arm := self._recorded[frame][2]["arm"]):
            return kinematics.skeleton(state_from(arm).joints_rad)
        joints_rad = kinematics.joints_for(tools_m[0]) if tools_m is not None and len(tools_m) else None
        return None if joints_rad is None else kinematics.skeleton(joints_rad)

    def _choice(self, number: int) -> Choice | None:
        rows = [self._row(int(frame)) for frame in np.flatnonzero(self._moves == number)]
        if (move := self._paths.get(number, self._tool_path(rows))) is None:
            return None
        if self._progress:
            return Choice(move, f"Move {number + 1} {format_progress(self._progress)}.")
        note, last = f"Move {number + 1}.", self._row(int(np.flatnonzero(self._latest == number)[-1]))
        if not (self._tracks and rows) or rows[0] is None or last is None:
            return Choice(move, note)
        known = self._known(rows[0], last)
        return Choice(move, note, self._tracked(rows[0], known), None, self._tracks.points[last, known])

    def _tool_path(self, rows: list[int | None]) -> Move | None:
        """A bare track file has no other record of its moves."""
        if self._episode or not self._tracks or self._tracks.tools.shape[1] != 1 or len(rows) < 2:
            return None
        return self._tracks.tools[np.array(rows), 0].astype(float)


def _time_s(entry: dict[str, Any]) -> float:
    return float(entry["arm"]["time_s"] if entry["arm"] else min(entry["camera_times_s"].values()))


class _Gaussians:
    """Unlike `Appearance`, this needs no torch and leaves the frames on disk."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as file:
            self._fixed = [file[name] for name in ("scales_m", "opacities", "colours")]
        self._means_m, self._wxyz = _mapped(path, "means_m"), _mapped(path, "wxyz")

    def at(self, row: int) -> Splats:
        return Splats(np.array(self._means_m[row]), np.array(self._wxyz[row]), *self._fixed)


def _mapped(path: Path, name: str) -> np.memmap:
    """An array of an uncompressed .npz file, which `np.load` would read whole."""
    with ZipFile(path) as archive, path.open("rb") as file:
        file.seek(archive.getinfo(f"{name}.npy").header_offset)
        file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))), 1)
        read_magic(file)
        shape, _, dtype = read_array_header_1_0(file)
        return np.memmap(path, dtype, "r", file.tell(), shape)
