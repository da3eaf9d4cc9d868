"""Each command and its Python function, at the usual size and at ten times it along one axis.

`python -m benchmarks.scaling 'rope/track/*'` prints the rows that match OBJECT/COMMAND/AXIS.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import RLock
from typing import Any

import yaml

from benchmarks import inflating
from benchmarks.stopwatch import timed
from dyg2t_robot.config import OBJECTS, load_settings
from dyg2t_robot.parallel import cores

_SEED = 9400
_AXES = {
    "collect": ("episodes", "frames", "pixels"),
    "track": ("episodes", "frames", "pixels", "points"),
    "train": ("episodes", "frames", "points", "key_points", "samples"),
    "evaluate": ("episodes", "frames", "points", "key_points"),
    "predict": ("episodes", "frames", "pixels", "key_points"),
    "goal": ("pixels",),
    "plan": ("pixels", "points", "key_points", "samples"),
    "view": ("episodes", "frames", "pixels", "points"),
    "doctor": ("pixels",),
    "export": ("episodes", "frames", "points"),
    "import": ("episodes", "frames", "points"),
    "calibrate": ("frames", "pixels"),
}
# These do the same work for any object. `export` and `import` are the two ways of `convert`.
_ALIKE = ("export", "import", "calibrate")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class _Rows:
    """One object's rows. Each writes COMMAND-AXIS, and runs those whose output it needs."""

    def __init__(self, scratch: Path, object: str, free_cores: SimpleQueue[int]) -> None:
        self._folder, self._object, self._free = scratch / "scaling" / object, object, free_cores
        self._making = RLock()
        self._folder.mkdir(parents=True, exist_ok=True)

    def run(self, command: str, axis: str) -> dict[str, float]:
        shutil.rmtree(out := self._folder / f"{command}-{axis}", ignore_errors=True)
        (config := out.with_suffix(".yaml")).write_text(yaml.safe_dump(self._changes(command, axis)))
        words, core = self._words(command, axis, out, config), self._free.get()
        try:
            row = timed(*words, core=core, **_ONE_THREAD)
        finally:
            self._free.put(core)
        figures = (f"{key} {value:.1f}" for key, value in row.items())
        print(f"{self._object}/{command}/{axis}: {', '.join(figures)}", flush=True)
        return row

    def _changes(self, command: str, axis: str) -> dict[str, Any]:
        usual, times = load_settings(self._object), {axis: 10}
        if command == "train":
            return {
                "train": {"steps": 10, "batch": usual.train.batch * times.get("samples", 1)},
                "model": {"key_counts": [16 * times.get("key_points", 1)] * 2},
            }
        changes: dict[str, Any] = {
            "episodes": {"record": {"moves_per_episode": 1}},
            "frames": {"record": {"frame_spacing_m": usual.record.frame_spacing_m / 10}},
            "pixels": {"sim": {"cameras": {"width": 1920, "height": 1080}}},  # The largest: nine times.
            "points": {"track": {"points": 10 * usual.track.points}},
            "samples": {
                "plan": {key: 10 * getattr(usual.plan, key) for key in ("proposals", "samples_per_mode")}
            },
        }
        return changes.get(axis, {})

    def _words(self, command: str, axis: str, out: Path, config: Path) -> list[object]:
        cell = "--object", self._object, "--config", config, "--seed", _SEED
        times = {axis: 10}
        match command:
            case "collect":
                return [command, *cell, "--moves", times.get("episodes", 1), "--out", out]
            case "track":
                shutil.copytree(self._output("collect", axis), out, copy_function=os.link)
                return [command, out, "--config", config]
            case "train":
                return [command, self._files(axis), *cell, "--out", out]
            case "evaluate":
                return [command, self._files(axis), "--model", self._model(axis)]
            case "predict":
                return [command, self._output("track", axis), "--model", self._model(axis), "--out", out]
            case "goal":
                return [command, *cell, "--out", out / "target.ply"]
            case "plan":
                make = partial(inflating.target, self._object, _SEED, 20 * times.get("points", 1))
                target = self._made("large.ply" if axis == "points" else "target.ply", make)
                one_move = "--dry-run", "--max-moves", 1, "--model", self._model(axis)
                return [command, *cell, *one_move, "--target", target, "--out", out]
            case "view":
                return [command, self._output("track", axis)]
            case "export":
                return ["convert", self._files(axis), "--to", "dynamic-3d-gaussians", "--out", out]
            case "import":
                return [
                    "convert",
                    self._output("export", axis),
                    "--from",
                    "dynamic-3d-gaussians",
                    "--out",
                    out,
                ]
            case "calibrate":
                return [command, *cell, "--poses", 8 * times.get("frames", 1), "--out", out]
        return [command, *cell]

    def _made(self, name: str, make: Callable[[Path], object]) -> Path:
        with self._making:
            if not (path := self._folder / name).exists():
                make(path)
        return path

    def _output(self, command: str, axis: str) -> Path:
        axis = axis if axis in _AXES[command] else "usual"
        return self._made(f"{command}-{axis}", lambda _: self.run(command, axis))

    def _files(self, axis: str) -> Path:
        return self._made(
            f"files-{axis}", lambda out: inflating.track_files(self._output("track", "episodes"), axis, out)
        )

    def _model(self, axis: str) -> Path | str:
        if axis == "key_points":
            return self._made("finer", partial(inflating.finer_model, self._object))
        return f"bundled:{self._object}"


def measure(scratch: Path, pattern: str = "*") -> dict[str, Any]:
    """A row has one core to itself, so that more episodes get no more cores. Rows run side by side."""
    free: SimpleQueue[int] = SimpleQueue()
    for core in sorted(os.sched_getaffinity(0))[: cores()]:
        free.put(core)
    rows = {object: _Rows(scratch, object, free) for object in OBJECTS}
    found: dict[str, Any] = {}
    with ThreadPoolExecutor(free.qsize()) as pool:
        # Later commands read what earlier ones wrote.
        for command, axes in _AXES.items():
            begun = {
                (object, axis): pool.submit(rows[object].run, command, axis)
                for axis in (*axes, "usual")
                for object in (("rope",) if command in _ALIKE else OBJECTS)
                if fnmatch(f"{object}/{command}/{axis}", pattern)
            }
            for (object, axis), row in begun.items():
                found.setdefault(command, {}).setdefault(object, {})[axis] = row.result()
    return found


def on(scratch: Path, command: str) -> dict[str, Any]:
    return measure(scratch, f"*/{command}/*")[command]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the rows' data here, for later rows")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        measure(given.keep or Path(temporary), given.pattern)
