"""Every frame that streaming cameras take while the tool is down, beside an episode's moves.

Frames are stored as the cameras sent them, which costs less than half of developing them first.
"""

import json
import threading
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from queue import SimpleQueue
from statistics import median
from typing import Any, Self

import cv2

from dyg2t_robot.episodes.recording import (
    Snapshot,
    describe_state,
    image_paths,
    read_depth,
    read_image,
    state_from,
    write_images,
)
from dyg2t_robot.errors import reading
from dyg2t_robot.files import read_manifest, write_manifest
from hardware.arm_log import ArmLog
from hardware.optics import Developer, Exposure, Optics, StreamingCamera
from hardware.protocols import ArmState, Frame

FOLDER = "film"
_BACKLOG_FRAMES = 20  # for each camera; beyond it, frames are dropped and counted


class Film:
    """Writes on one thread for each camera. Leaving it waits until all is on the disk."""

    def __init__(self, episode: Path, cameras: Mapping[str, StreamingCamera]) -> None:
        self._cameras, self._folder, self._move = cameras, episode / FOLDER, -1
        optics = {name: camera.developer.optics.model_dump() for name, camera in cameras.items()}
        write_manifest(self._folder / "film.json", {"cameras": optics})
        self._reels = {name: _Reel(self._folder, name) for name in cameras}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.cut()
        for reel in self._reels.values():
            reel.close()
        if not failure:
            self._require_written()

    def roll(self, move: int) -> None:
        if move != self._move:
            self._move = move
            for name, reel in self._reels.items():
                reel.begin(move)
                self._cameras[name].listen(reel.add)

    def cut(self) -> None:
        self._move = -1
        for camera in self._cameras.values():
            camera.listen(None)

    def note(self, state: ArmState) -> None:
        """Raises what a writer met, so that a full disk stops the arm."""
        self._require_written()
        if self._move >= 0:
            _append(self._folder / "arm.jsonl", {"move": self._move} | describe_state(state))

    def _require_written(self) -> None:
        for reel in self._reels.values():
            if reel.failure:
                raise reel.failure


class _Reel:
    def __init__(self, folder: Path, camera: str) -> None:
        self._folder, self._camera = folder, camera
        self.failure: OSError | None = None
        self._queue: SimpleQueue[tuple[dict[str, Any], Exposure | None] | None] = SimpleQueue()
        self._room = threading.Semaphore(_BACKLOG_FRAMES)
        self.begin(-1)
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def begin(self, move: int) -> None:
        self._move, self._number = move, -1

    def add(self, exposure: Exposure) -> None:
        lost = max(exposure.number - self._number - 1, 0) if self._number >= 0 else 0
        kept, self._number = self._room.acquire(blocking=False), exposure.number
        line = {"move": self._move, "number": exposure.number, "time_s": exposure.time_s, "kept": kept}
        self._queue.put((line | {"lost_before": lost}, exposure if kept else None))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _write(self) -> None:
        try:
            for index, (line, exposure) in enumerate(iter(self._queue.get, None)):
                if exposure:
                    write_images(self._folder, self._camera, index, exposure.rgb, exposure.depth)
                    self._room.release()
                # The line comes after its images, so a kill leaves none that points at half a file.
                _append(self._folder / f"{self._camera}.frames.jsonl", line | {"index": index})
        except OSError as error:
            self.failure = error


class StoredFilm:
    def __init__(self, episode: Path) -> None:
        self._folder = episode / FOLDER
        with reading(path := self._folder / "film.json"):
            self._developers = {n: Developer(Optics(**o)) for n, o in read_manifest(path)["cameras"].items()}
        self._lines = {name: _lines(self._folder / f"{name}.frames.jsonl") for name in self._developers}

    def kept(self) -> dict[str, int]:
        return {name: sum(line["kept"] for line in lines) for name, lines in self._lines.items()}

    def dropped(self) -> dict[str, int]:
        """Frames that never arrived, and those that the disk had no time for."""
        return {
            n: sum(line["lost_before"] + (not line["kept"]) for line in ls) for n, ls in self._lines.items()
        }

    def snapshots(self) -> Iterator[Snapshot]:
        """Each frame of the first camera, with the nearest of the others and the arm at that time."""
        for move, states in groupby(_lines(self._folder / "arm.jsonl"), lambda line: line.pop("move")):
            log = ArmLog(None)
            for state in states:
                log.add(state_from(state))
            takes = {
                n: [x for x in lines if x["kept"] and x["move"] == move] for n, lines in self._lines.items()
            }
            for first in next(iter(takes.values())) if all(takes.values()) else ():
                frames = {name: self._nearest(name, take, first["time_s"]) for name, take in takes.items()}
                yield Snapshot(log.at(median(frame.time_s for frame in frames.values())), frames, move)

    def _nearest(self, camera: str, take: list[dict[str, Any]], time_s: float) -> Frame:
        line = min(take, key=lambda line: abs(line["time_s"] - time_s))
        developer = self._developers[camera]
        colour, depth, _ = image_paths(self._folder, camera, line["index"])
        rgb = read_image(colour, cv2.IMREAD_COLOR_RGB, developer.optics.colour)
        images = rgb, read_depth(depth, developer.optics.depth)
        return developer(Exposure(line["time_s"], line["number"], *images))


def _append(path: Path, line: dict[str, Any]) -> None:
    with path.open("a") as file:
        file.write(json.dumps(line) + "\n")


def _lines(path: Path) -> list[dict[str, Any]]:
    """What follows the last line's end was cut short by a kill."""
    with reading(path):
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
