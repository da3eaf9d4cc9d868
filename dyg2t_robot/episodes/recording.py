"""One episode on disk: a manifest, and a folder for each move. docs/formats.md has the layout."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from jaxtyping import Bool

from calibration.record import Calibration
from dyg2t_robot.episodes.manifests import EpisodeManifest, FrameEntry, MoveManifest, validate_manifest
from dyg2t_robot.episodes.track_keys import flags, numbers
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.files import atomically, read_manifest, write_manifest
from hardware.kinematics import Tool
from hardware.optics import Lens
from hardware.pinhole import Pinhole
from hardware.protocols import ArmState, Frame
from hardware.sweep import Move, kind_of

EPISODE_FILE = "episode.json"
# Beside an imported episode: `times`, and the keys of a track file that describe the tools.
TOOL_FILE = "tools.npz"
# One camera's colour, depth and mask, as the content of their files. None where there is none.
Encoded = tuple[bytes, bytes | None, bytes | None]

_TIME_TOLERANCE_S = 0.001
# Subsampled chroma bleeds a pixel past every outline, which thickens a tracked rope by 2 mm.
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
# On noisy depth, Huffman coding alone is both smaller and faster than full deflate.
_PNG = [cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_HUFFMAN_ONLY]


@dataclass(frozen=True)
class Snapshot:
    """Every camera and the arm, if there is one, at one moment. `move` is -1 between strokes."""

    arm: ArmState | None
    frames: dict[str, Frame]
    move: int
    masks: dict[str, Bool[np.ndarray, "height width"]] = field(default_factory=dict)

    @property
    def time_s(self) -> float:
        return self.arm.time_s if self.arm else min(frame.time_s for frame in self.frames.values())

    @property
    def moving(self) -> bool:
        """With no arm, the object may move at any time."""
        return self.arm.moving if self.arm else True


class Episode:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # A move that ended early is the episode's last, and is not among `moves()`.
        self.partial_move_directory = folder / "partial_move"

    @classmethod
    def create(cls, folder: Path, calibration: Calibration, notes: dict[str, Any]) -> Self:
        with atomically(folder) as partial:
            write_manifest(partial / EPISODE_FILE, {"calibration": calibration.model_dump()} | notes)
        return cls(folder)

    @cached_property
    def manifest(self) -> EpisodeManifest:
        path = self.folder / EPISODE_FILE
        return validate_manifest(EpisodeManifest, read_manifest(path), path)

    @property
    def calibration(self) -> Calibration:
        return self.manifest.calibration

    def read_tool_arrays(self, frame_times_s: Sequence[float]) -> dict[str, np.ndarray]:
        """Return the track file's keys for the tools, one row per frame. Empty if there is no tools.npz."""
        if not (path := self.folder / TOOL_FILE).exists():
            return {}
        with reading(path), np.load(path, allow_pickle=False) as file:
            times_s = numbers(file, "times", (len(frame_times_s),), float)
            if not (matches := np.abs(times_s - frame_times_s) < _TIME_TOLERANCE_S).all():
                index = matches.argmin()
                raise ValueError(
                    f"`times`[{index}] is {times_s[index]}, but that frame is at {frame_times_s[index]}"
                )
            tips_m = numbers(file, "tools", (len(times_s), "G", 3), float)
            shape = tips_m.shape[:2]
            arrays = {"tools": tips_m, "grasped": np.zeros(shape, bool)}
            if "grasped" in file:
                arrays["grasped"] = flags(file, "grasped", shape)
            if "tool_wxyz" in file:
                arrays["tool_wxyz"] = numbers(file, "tool_wxyz", (*shape, 4), float)
            return arrays

    def moves(self) -> list[Path]:
        return sorted(self.folder.glob("move_[0-9]*"))

    @cached_property
    def _move_count(self) -> int:
        """Counted once: listing the directory for each new move would take quadratic time."""
        return len(self.moves())

    def has_depth(self) -> bool:
        return any(self.folder.glob("move_0000/0000_*_depth.png"))

    def find_first_masked_frame(self) -> int | None:
        """Return the index of the first frame that has a mask of the user's own."""
        if not any(self.folder.glob("move_*/*_mask.png")):
            return None
        for frame_index, (directory, index, _) in enumerate(self.read_frame_entries()):
            if any(image_paths(directory, name, index)[2].exists() for name in self.calibration.cameras):
                return frame_index
        return None

    def add_move(
        self, move: Move | None, snapshots: Sequence[Snapshot], progress: dict[str, Any] | None = None
    ) -> None:
        """With no move, the frames show the object left to itself. `progress` marks a partial move."""
        description = describe_move(move, self.calibration.tool) | (
            {"progress": progress} if progress else {}
        )
        with self.new_move(description) as add:
            for snapshot in snapshots:
                frames = snapshot.frames.items()
                images = {name: _encode(f.rgb, f.depth, snapshot.masks.get(name)) for name, f in frames}
                add({name: frame.time_s for name, frame in frames}, images, snapshot.arm, snapshot.move)

    @contextmanager
    def new_move(self, description: dict[str, Any]) -> Iterator[Callable[..., None]]:
        """Yields a function that takes one moment, so that memory does not grow with their number."""
        entries: list[dict[str, Any]] = []
        is_partial = "progress" in description
        directory = (
            self.partial_move_directory if is_partial else self.folder / f"move_{self._move_count:04d}"
        )
        with atomically(directory) as folder:

            def add(
                times_s: dict[str, float], images: dict[str, Encoded], arm: ArmState | None, number: int
            ) -> None:
                for name, encoded in images.items():
                    _write_encoded(folder, name, len(entries), encoded)
                entries.append(
                    {"move": number, "arm": arm and describe_state(arm), "camera_times_s": times_s}
                )

            folder.mkdir()
            yield add
            write_manifest(folder / "move.json", description | {"frames": entries})
        if not is_partial:
            self._move_count += 1

    def read_frame_entries(self) -> Iterator[tuple[Path, int, FrameEntry]]:
        """Yield each frame's move directory, its index there, and its entry in move.json."""
        for directory in self.moves():
            path = directory / "move.json"
            for index, entry in enumerate(validate_manifest(MoveManifest, read_manifest(path), path).frames):
                if missing := sorted(self.calibration.cameras.keys() - entry.camera_times_s.keys()):
                    raise BadInput(f"{path}: missing key `frames.{index}.camera_times_s.{missing[0]}`")
                if entry.arm and not (self.calibration.mount and self.calibration.tool):
                    raise BadInput(
                        f"{path}: `frames.{index}.arm` needs `calibration.mount` and `calibration.tool` "
                        f"in {EPISODE_FILE}; with no arm model, set it to null and use {TOOL_FILE}"
                    )
                yield directory, index, entry

    def snapshots(self) -> Iterator[Snapshot]:
        """Every recorded moment, read one at a time."""
        return starmap(self.read_snapshot, self.read_frame_entries())

    def read_snapshot(self, directory: Path, index: int, entry: FrameEntry) -> Snapshot:
        frames, masks = {}, {}
        for name, camera in self.calibration.cameras.items():
            colour, depth, mask = image_paths(directory, name, index)
            rgb = read_image(colour, cv2.IMREAD_COLOR_RGB, camera)
            frames[name] = Frame(entry.camera_times_s[name], rgb, read_depth(depth, camera))
            if mask.exists():
                masks[name] = read_mask(mask, camera)
        return Snapshot(state_from(entry.arm.model_dump()) if entry.arm else None, frames, entry.move, masks)


def describe_move(move: Move | None, tool: Tool | None) -> dict[str, Any]:
    if move is None:
        return {"kind": "none"}
    ends = {"kind": kind_of(tool) if tool else "push", "start": move[0].tolist(), "end": move[-1].tolist()}
    return ends | ({"via": move[1:-1].tolist()} if len(move) > 2 else {})


def describe_state(state: ArmState) -> dict[str, Any]:
    return {key: np.asarray(value).tolist() for key, value in vars(state).items()}


def state_from(entry: dict[str, Any]) -> ArmState:
    arrays: dict[str, Any] = {key: np.array(entry[key]) for key in ("joints_rad", "tip_m")}
    return ArmState(**entry | arrays)


def write_images(folder: Path, camera: str, index: int, rgb: np.ndarray, depth: np.ndarray) -> None:
    _write_encoded(folder, camera, index, _encode(rgb, depth, None))


def _write_encoded(folder: Path, camera: str, index: int, encoded: Encoded) -> None:
    for path, content in zip(image_paths(folder, camera, index), encoded, strict=True):
        if content:
            path.write_bytes(content)


def _encode(rgb: np.ndarray, depth: np.ndarray, mask: np.ndarray | None) -> Encoded:
    return encode_colour(rgb), encode_depth(depth), encode_mask(mask)


def encode_colour(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()


def encode_depth(depth: np.ndarray) -> bytes | None:
    return cv2.imencode(".png", depth, _PNG)[1].tobytes() if depth.any() else None


def encode_mask(mask: np.ndarray | None) -> bytes | None:
    return None if mask is None else cv2.imencode(".png", mask * np.uint8(255))[1].tobytes()


def read_depth(path: Path, camera: Pinhole | Lens) -> np.ndarray:
    """A frame with no depth has no file."""
    if not path.exists():
        return np.zeros((camera.height, camera.width), np.uint16)
    if (depth := read_image(path, cv2.IMREAD_ANYDEPTH, camera)).dtype != np.uint16:
        raise BadInput(f"{path} is not 16-bit depth")
    return depth


def image_paths(folder: Path, camera: str, index: int) -> list[Path]:
    return [folder / f"{index:04d}_{camera}{ending}" for ending in (".jpg", "_depth.png", "_mask.png")]


def read_image(path: Path, flags: int, camera: Pinhole | Lens | None = None) -> np.ndarray:
    with reading(path):
        if (image := cv2.imdecode(np.fromfile(path, np.uint8), flags)) is None:
            raise ValueError("the image is damaged")
        if camera and image.shape[:2] != (camera.height, camera.width):
            raise ValueError(
                f"it is {image.shape[1]}×{image.shape[0]}, and its camera {camera.width}×{camera.height}"
            )
    return image


def read_mask(path: Path, camera: Pinhole, above: float = 0.5) -> Bool[np.ndarray, "height width"]:
    """The object is what is opaque, if anything is transparent; else what is `above` times the brightest."""
    image = np.atleast_3d(read_image(path, cv2.IMREAD_UNCHANGED, camera))
    values = image[..., 3] if image.shape[2] == 4 and _lets_through(image[..., 3]) else image[..., :3].max(-1)
    return values > above * values.max()


def _lets_through(alpha: np.ndarray) -> bool:
    return bool(np.ptp(alpha)) or not alpha.any()
