"""What the benchmarks of learning share: their data, and trainings that are timed fairly and done once."""

import json
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import yaml
from filelock import FileLock, Timeout

from benchmarks.spread import SPREAD
from benchmarks.trials import moves_of
from benchmarks.truth import mean_errors, scored_moves
from dyg2t_robot.console import progress
from dyg2t_robot.dynamics.store import Model, load_model
from dyg2t_robot.dynamics.training import fit, training_settings
from dyg2t_robot.episodes.tracks import Tracks, load_tracks
from dyg2t_robot.files import write_bytes
from dyg2t_robot.parallel import Job

Scores = dict[str, Any]
Changes = Mapping[str, Mapping[str, Any]]

# Episodes, the moves in each, and the seed.
_SETS = {
    "rope_train": (89, 10, 9600),
    "rope_test": (12, 10, 9601),
    "rope_ablation": (12, 10, 9602),
    "toy_train": (30, 10, 9600),
    "toy_test": (9, 10, 9601),
    "cloth_train": (40, 5, 9600),
    "cloth_test": (12, 5, 9601),
}


def moves(scratch: Path, name: str) -> Path:
    """Exploring moves with the default object, tracked from the cameras."""
    with FileLock(scratch / f"{name}.lock"):
        return moves_of(scratch / name, name.split("_")[0], *_SETS[name], images=False)


@cache
def tracks_of(scratch: Path, name: str) -> list[Tracks]:
    return load_tracks(moves(scratch, name))


def trained(
    files: list[Tracks], folder: Path, object: str, kind: str, changes: Changes, seconds: float, seed: int = 0
) -> Model:
    """`seconds` are one core's, so that other work on the machine favours no method."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (config := folder.with_name(f"{folder.name}.yaml")).write_text(yaml.safe_dump(changes))
    torch.set_num_threads(1)
    settings = training_settings(object, kind, config)
    fit(files, {}, kind, settings, folder, seconds / 60, seed, torch.device("cpu"), time.thread_time)
    return load_model(folder, "cpu")


def against_truth(model: Model, data: Path) -> Scores:
    """Mean errors after whole moves."""
    return mean_errors([move for tracks in load_tracks(data) for move in scored_moves(model, data, tracks)])


def steps_of(model: Model) -> Scores:
    return {"steps": model.manifest["history"]["steps"]}


def each_once(scratch: Path, title: str, trials: Mapping[str, Callable[[Path], Scores]]) -> dict[str, Scores]:
    """Runs the trials that `scratch` has no result of, each in one thread, wherever `SPREAD` says.

    A trial must pickle, and is given a path of its own to work in. Several runs can share `scratch`.
    """
    (folder := scratch.absolute() / "trials" / title).mkdir(parents=True, exist_ok=True)
    paths = {name: folder / f"{name}.json" for name in trials}
    for wait_s in (0, -1):
        left = [name for name in trials if not paths[name].exists()]
        with progress(title, len(left)) as advance:
            SPREAD.get().run([partial(_once, trials[n], paths[n], wait_s) for n in left], advance, folder)
    return {name: json.loads(path.read_text()) for name, path in paths.items()}


def _once(trial: Callable[[Path], Scores], result: Path, wait_s: float) -> Job:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with suppress(Timeout), FileLock(result.with_suffix(".lock"), wait_s):
            if not result.exists():
                write_bytes(result, json.dumps(trial(result.with_suffix("")), default=float).encode())
    finally:
        torch.set_num_threads(threads)
    yield 1


def merged(layers: Iterable[Changes]) -> Changes:
    layers = list(layers)
    return {
        part: {k: v for layer in layers for k, v in layer.get(part, {}).items()}
        for part in ("model", "train")
    }
