"""What each reader makes of a recording: metres and seconds, still in the source's own frame."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from jaxtyping import Bool, Float, Real, UInt8, UInt16

from dyg2t_robot.episodes.recording import read_depth, read_image, read_mask
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.importers.parsing import read_array, shaped
from dyg2t_robot.perception.labels import Mask
from hardware.optics import Lens
from hardware.pinhole import Pinhole
from hardware.transforms import Transform, rigid, unit

# One for each frame; None where there is none.
Files = Sequence[Path | None]
# What a reader has to say about a recording.
Notes = list[str]

_SIZE_TRIES = 5


def upright(up: Sequence[float], ground_m: Sequence[float] = (0, 0, 0)) -> Transform:
    """The shortest turn that makes `up` z, with the ground at z = 0. From z down, half a turn about x."""
    direction = unit(np.array(up, float))
    axis = np.cross(direction, [0, 0, 1])
    turn_rad = np.arccos(direction[2]) * (unit(axis) if axis.any() else np.array([1, 0, 0]))
    return rigid(turn_rad, np.array([0, 0, -direction @ ground_m]))


# A calibration board on the table has z down. Negating z alone would mirror the scene.
WORLD_FROM_BOARD = upright((0, 0, -1))


@dataclass(frozen=True)
class Options:
    """The flags of `convert`, with the format's defaults filled in."""

    pictures: bool
    every: int
    points: int
    grips: bool  # what a tool does, where the recording does not say
    fps: float = 30.0
    is_fps_explicit: bool = False
    unit_m: float = 1.0
    tool_length_m: float = 0.17
    tip_offset_m: float = 0.01
    hands: int | None = None


@dataclass(frozen=True)
class Footage:
    """One camera and its files."""

    camera: Pinhole
    colours: Files
    depths: Files
    masks: Files
    mask_above: float  # the share of a mask's largest value above which a pixel is the object
    depth_scale: float = 1.0  # from the files' depth values to `camera.depth_unit_m`
    distortion: tuple[float, ...] = ()  # OpenCV's coefficients of the files; `camera` has none

    @classmethod
    def of(
        cls,
        k: Any,
        source_from_camera: Any,
        colours: Files,
        depths: Files = (),
        masks: Files = (),
        size: Sequence[int] | None = None,
        mask_above: float = 0.5,
    ) -> Self:
        """`size` is the width and height that the 3×3 `k` holds for, if the source states them."""
        colours, depths, masks = (
            [path if path and path.is_file() else None for path in files or [None] * len(colours)]
            for files in (colours, depths, masks)
        )
        width, height = _size([path for path in (*colours, *masks) if path])
        if size and (width, height) != tuple(size):
            raise BadInput(f"its pictures are {width}×{height}, and its intrinsics for {size[0]}×{size[1]}")
        (fx, _, cx), (_, fy, cy), _ = shaped("its intrinsic matrix", k, 3, 3).tolist()
        pose = shaped("its pose", source_from_camera, 4, 4)
        require_rotations("its pose", pose[:3, :3])
        lens = {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "width": width, "height": height}
        camera = Pinhole(**lens, depth_unit_m=0.001, world_from_camera=pose.tolist())
        return cls(camera, colours, depths, masks, mask_above)

    def read_color(self, frame: int) -> UInt8[np.ndarray, "height width 3"]:
        path = self.colours[frame]
        assert path
        return self._undistort(read_image(path, cv2.IMREAD_COLOR_RGB, self.camera), cv2.INTER_LINEAR)

    def mask(self, frame: int) -> Mask | None:
        if (path := self.masks[frame]) is None:
            return None
        return self._undistort(read_mask(path, self.camera, self.mask_above).view(np.uint8)) > 0

    def read_source_depth(self, frame: int) -> Real[np.ndarray, "height width"] | None:
        """Return depth in the files' own unit, with 0 for no reading."""
        if (path := self.depths[frame]) is None:
            return None
        if path.suffix.lower() != ".npy":
            return self._undistort(read_depth(path, self.camera))
        with reading(path):
            depth = shaped(path, read_array(path).squeeze(), self.camera.height, self.camera.width)
            return self._undistort(np.where(np.isfinite(depth) & (depth > 0), depth, 0).astype(np.float32))

    def read_depth(self, frame: int) -> UInt16[np.ndarray, "height width"] | None:
        """Return depth in `camera.depth_unit_m`, with 0 for no reading."""
        depth = self.read_source_depth(frame)
        if depth is None or (depth.dtype == np.uint16 and self.depth_scale == 1):
            return depth
        depth = np.round(depth * np.float64(self.depth_scale))
        return np.where(depth < np.iinfo(np.uint16).max, depth, 0).astype(np.uint16)

    def _undistort(self, image: np.ndarray, interpolation: int = cv2.INTER_NEAREST) -> np.ndarray:
        return cv2.remap(image, *self._undistortion_maps, interpolation) if self.distortion else image

    @cached_property
    def _undistortion_maps(self) -> tuple[np.ndarray, np.ndarray]:
        matrix, size = Lens.of(self.camera).matrix, (self.camera.width, self.camera.height)
        return cv2.initUndistortRectifyMap(
            matrix, np.array(self.distortion), None, matrix, size, cv2.CV_32FC1
        )


def _size(paths: list[Path]) -> tuple[int, int]:
    for path in paths[:_SIZE_TRIES]:
        with suppress(BadInput):
            height, width = read_image(path, cv2.IMREAD_GRAYSCALE).shape
            return width, height
    raise BadInput(f"its pictures, such as {paths[0]}, are damaged" if paths else "it has no pictures")


def require_rotations(name: object, matrices: Float[np.ndarray, "*n 3 3"]) -> None:
    if not np.allclose(matrices @ matrices.mT, np.eye(3), atol=0.02) or (np.linalg.det(matrices) < 0).any():
        raise BadInput(f"{name} mirrors or stretches; it must be a rotation")


def make_camera_name(key: object) -> str:
    return "camera_" + "".join(c if c.isalnum() else "_" for c in str(key).removeprefix("camera_"))


def gather(keys: Iterable[Any], read: Callable[[Any], Footage], notes: Notes) -> dict[str, Footage]:
    """A camera that cannot be read is left out."""
    footage = {}
    for key in keys:
        name = make_camera_name(key)
        try:
            with reading("its calibration"):
                footage[name] = read(key)
        except BadInput as error:
            notes.append(f"left out {name}: {error}")
    return footage


def each(files: Mapping[int, Path], numbers: Iterable[int]) -> Files:
    return [files.get(number) for number in numbers]


@dataclass(frozen=True)
class ToolPaths:
    """NaN marks a gap."""

    tips_m: Float[np.ndarray, "frames tools 3"]
    grasped: Bool[np.ndarray, "frames tools"]
    source_from_tool: Float[np.ndarray, "frames tools 3 3"] | None = None


@dataclass(frozen=True)
class Recording:
    """With `as_tracks` its points are imported, and the footage only checks them. Else it is the reverse."""

    world_from_source: Transform
    times_s: Float[np.ndarray, " frames"]
    footage: dict[str, Footage] = field(default_factory=dict)
    tools: ToolPaths | None = None
    points_m: Float[np.ndarray, "frames points 3"] | None = None
    as_tracks: bool = False
    group: str | None = None
    on_table: bool = True  # else the object may fly, and only free Gaussians can follow it
    ground_known: bool = True
    has_sparse_masks: bool = False  # a frame without a mask is complete, however many others have one
    cuts_moves: bool = False  # the episode is cut into moves by the motion of its one tool


# Each recording that a source holds, by its path. It is read when it is called.
Found = dict[Path, Callable[[Notes], Recording]]
