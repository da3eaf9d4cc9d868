"""Kills `collect`, `track` and `train` at random moments, and fills their disk. Needs Linux."""

import hashlib
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from dyg2t_robot import cli
from dyg2t_robot.collect import collect
from dyg2t_robot.dynamics.store import WEIGHTS, load_model
from dyg2t_robot.dynamics.trainer import CHECKPOINT
from dyg2t_robot.episodes.appearance import Appearance
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import Episode
from dyg2t_robot.episodes.tracks import TRACK_FILE, Tracks
from dyg2t_robot.track import track
from dyg2t_robot.train import train

COMMANDS: dict[str, Any] = {"collect": collect, "track": track, "train": train}
_CONFIG = """
record: {moves_per_episode: 2}
gaussians: {fit_steps: 10}
train: {steps: 20, batch: 4}
"""
_HEAVY = [
    "benchmarks.kills",
    "dyg2t_robot.control.collecting",
    "dyg2t_robot.pipelines.track_dataset",
    "dyg2t_robot.dynamics.training",
]
_LONGEST_S = 5.0


def _run(command: str, arguments: list[str]) -> None:
    with redirect_stdout(StringIO()):
        sys.exit(cli.run(COMMANDS[command], arguments))


class Soak:
    """Four moves, from collecting to a model. Each step raises if finished work changed or does not open."""

    def __init__(self, folder: Path) -> None:
        self.data, self.model, config = folder / "data", folder / "model", folder / "config.yaml"
        config.write_text(_CONFIG)
        self._arguments = {
            "collect": ["--moves", 4, "--out", self.data, "--config", config],
            "track": [self.data, "--config", config],
            "train": [self.data, "--out", self.model, "--config", config],
        }
        self._finished: dict[Path, str] = {}
        self._steps = 0
        # Forked once the imports are done, so that the kills hit the work.
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(_HEAVY)

    def attempt(self, command: str, kill_after_s: float | None = None) -> int | None:
        """The exit status, which is -9 after a kill."""
        process = self._context.Process(target=_run, args=(command, list(map(str, self._arguments[command]))))
        process.start()
        process.join(kill_after_s)
        process.kill()
        process.join()
        self._check_files()
        self._check_model()
        return process.exitcode

    def finish(self, command: str) -> None:
        assert self.attempt(command) == 0
        episodes = [episode for episode in Dataset(self.data).episodes() if episode.moves()]
        assert Dataset(self.data).count_moves() == 4
        assert command == "collect" or all((episode.folder / TRACK_FILE).exists() for episode in episodes)
        assert command != "train" or load_model(self.model).manifest["history"]["steps"] == 20

    def undo(self, command: str) -> None:
        """Remove a command's results, so that it has work again."""
        for path in self.data.glob(f"*/{TRACK_FILE}") if command == "track" else ():
            path.unlink()
        for folder in {"collect": [self.data], "track": [], "train": [self.model]}[command]:
            shutil.rmtree(folder)
        self._finished, self._steps = {p: d for p, d in self._finished.items() if p.exists()}, 0

    def _check_files(self) -> None:
        paths = [*self.data.glob("episode_*/move_*/*"), *self.data.glob(f"episode_*/{TRACK_FILE}")]
        now = {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
        assert self._finished.items() <= now.items()
        for episode in Dataset(self.data).episodes():
            if any(episode.folder in path.parents for path in now.keys() - self._finished.keys()):
                _open_whole(episode)
        self._finished = now

    def _check_model(self) -> None:
        steps = 0
        if (self.model / CHECKPOINT).exists():
            with safe_open(self.model / CHECKPOINT, "pt") as file:
                steps = json.loads(file.metadata()["history"])["steps"]
        if (self.model / WEIGHTS).exists():
            load_model(self.model)
        assert steps >= self._steps
        self._steps = steps


def _open_whole(episode: Episode) -> None:
    times_s = [snapshot.time_s for snapshot in episode.snapshots()]
    assert np.load(episode.folder / "truth.npz")["times"][: len(times_s)].tolist() == times_s
    if (path := episode.folder / TRACK_FILE).exists():
        assert Tracks.load(path, path.name).times.tolist() == times_s
        assert Appearance(episode.folder).labels(len(times_s) - 1, "camera_0") is not None


def soak(folder: Path, kills: dict[str, int], rng: np.random.Generator) -> Counter[str]:
    """Counts only the kills that hit a running command, and the runs that were taken to their end."""
    run, counts = Soak(folder), Counter[str]()
    for command, wanted in kills.items():
        longest_s = _LONGEST_S
        while counts[command] < wanted:
            status = run.attempt(command, after_s := rng.uniform(0, longest_s))
            counts[command] += status == -9
            if status != -9:
                assert status == 0
                run.finish(command)
                run.undo(command)
                counts["finished"] += 1
                longest_s = max(after_s, longest_s * 0.9)
        run.finish(command)
        counts["finished"] += 1
    return counts


def fill_up(folder: Path) -> dict[str, list[int | None]]:
    """`folder` is a small disk. Each command gets more and more room, until it is done."""
    run, statuses = Soak(folder), dict[str, list[int | None]]()
    for command in COMMANDS:
        for room_bytes in (0, 10**4, 10**5, 10**6, 10**7):
            with (ballast := folder / "ballast").open("wb") as file, suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(folder).free - room_bytes)
            statuses.setdefault(command, []).append(run.attempt(command))
            ballast.unlink()
        run.finish(command)
    return statuses


def measure(scratch: Path) -> dict[str, Any]:
    (disk := scratch / "disk").mkdir()
    # A private mount, which needs no privileges and ends with the process.
    script = 'mount -t tmpfs -o size=200m none "$1" && "$0" -c "$2" "$1"'
    call = "import sys; from benchmarks.kills import *; print(json.dumps(fill_up(Path(sys.argv[1]))))"
    full = subprocess.check_output(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable, disk, call]
    )
    counts = soak(scratch, {"collect": 34, "track": 33, "train": 33}, np.random.default_rng(9000))
    return {"kills": counts, "full_disk_statuses": json.loads(full)}
