"""Tells what a path holds, and opens it as timelines."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dyg2t_robot.config import load_settings
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import Episode
from dyg2t_robot.episodes.tracks import TRACK_FILE, Tracks
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.files import read_manifest
from dyg2t_robot.settings import Settings
from dyg2t_robot.viewer.frames import Frames
from dyg2t_robot.viewer.moments import Moment, Timeline, Tracked, spread
from dyg2t_robot.viewer.runs import RESULT_FILE, run_timeline

_EPISODE_FILE = "episode.json"


@dataclass(frozen=True)
class Source:
    """`object` and `config` are the user's flags, for files that do not say what they show."""

    path: Path
    object: str | None = None
    config: Path | None = None

    def timelines(self) -> dict[str, Callable[[], Timeline]]:
        """One for each episode of a dataset, else just one. Each is read when it is called."""
        path = self.path
        if not path.exists():
            raise BadInput(f"{path} does not exist")
        if path.name in (RESULT_FILE, _EPISODE_FILE, "dataset.json") or _is_episodes_own(path):
            path = path.parent
        for run in (path, path / "run"):  # A demo keeps its run in a folder.
            if (run / RESULT_FILE).is_file():
                return {str(run): partial(self._run, run)}
        if (path / _EPISODE_FILE).is_file():
            return {str(path): partial(self._episode, path)}
        if path.is_file():
            return {str(path): partial(self._tracks if path.suffix.lower() == ".npz" else self._goal, path)}
        if not (inside := self._inside(path)):
            raise BadInput(f"{path} is not an episode, a dataset or a run, and holds no track file (.npz)")
        return inside

    def _inside(self, folder: Path) -> dict[str, Callable[[], Timeline]]:
        episodes = [
            episode.folder
            for episode in Dataset(folder).episodes()
            if episode.moves() or episode.partial_move_directory.is_dir()
        ]
        files = [*folder.glob("[!.]*.[nN][pP][zZ]"), *folder.glob(f"[!.]*/{TRACK_FILE}")]
        bare = sorted(path for path in files if path.parent not in episodes and path.name != "truth.npz")
        return {
            path.relative_to(folder).as_posix(): partial(read, path)
            for read, paths in ((self._episode, episodes), (self._tracks, bare))
            for path in paths
        }

    def _settings(self, stored: dict[str, Any]) -> Settings:
        """Today's defaults, with the rig and the moves of the recording."""
        recorded = stored.get("object")
        if recorded and self.object not in (None, recorded):
            raise BadInput(f"{self.path} shows the object {recorded}, not {self.object}")
        kept: dict[str, Any] = {key: stored[key] for key in ("rig", "push", "grasp") if key in stored}
        return load_settings(recorded or self.object or "rope", self.config, stored=kept)

    def _run(self, folder: Path) -> Timeline:
        result = read_manifest(folder / RESULT_FILE)
        with reading(folder / RESULT_FILE):
            return run_timeline(folder, result, self._settings(result["settings"]))

    def _episode(self, folder: Path) -> Timeline:
        episode, path = Episode(folder), folder / TRACK_FILE
        stored = read_manifest(folder / _EPISODE_FILE).get("settings")
        settings = self._settings(stored or Dataset(folder.resolve().parent).manifest().get("settings", {}))
        tracks = Tracks.load(path, folder.name) if path.exists() else None
        moments = Frames(episode, tracks, settings.rig.fence).moments()
        if partial_frames := Frames.from_partial_move(episode, settings.rig.fence):
            moments += partial_frames.moments()
        if not moments:
            raise BadInput(f"{folder} has no frames")
        notes = (
            ()
            if tracks or not episode.moves()
            else ("It has no tracks yet: run dyg2t-robot track on its dataset.",)
        )
        return Timeline(str(folder), settings, moments, episode.calibration, notes=notes)

    def _tracks(self, path: Path) -> Timeline:
        settings = self._settings(Dataset(path.parent).manifest().get("settings", {}))
        frames = Frames(None, Tracks.load(path, path.name), settings.rig.fence)
        return Timeline(str(path), settings, frames.moments())

    def _goal(self, path: Path) -> Timeline:
        from dyg2t_robot.goals.cloud_files import read_shape  # Only a goal needs its readers.
        from dyg2t_robot.io.point_clouds import read_cloud

        settings, notes = self._settings({}), list[str]()
        try:
            goal_m = read_shape(path, settings.rig.workspace)
        except BadInput as error:  # Seeing it helps to mend it.
            goal_m, notes = read_cloud(path), [f"plan would refuse this goal: {error}."]
        points_m = goal_m[spread(len(goal_m))]
        moment = Moment(f"Taken for a {settings.object}.", None if notes else Tracked(points_m, points_m))
        return Timeline(str(path), settings, [lambda: moment], goal_m=goal_m, notes=tuple(notes))


def _is_episodes_own(path: Path) -> bool:
    return path.name == TRACK_FILE and (path.parent / _EPISODE_FILE).is_file()
