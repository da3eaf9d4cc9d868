"""Reads one camera of a plain RGB-D recording: its camera.json, and the format of its images."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, field_validator

from dyg2t_robot.episodes.manifests import validate_manifest
from dyg2t_robot.errors import BadInput
from dyg2t_robot.importers.parsing import list_entries, read_array, read_json
from dyg2t_robot.importers.source import Files, Footage, Notes, require_rotations
from hardware.transforms import Transform

CAMERA_FILE = "camera.json"

_OPENCV_COEFFICIENT_COUNTS = (0, 4, 5, 8, 12, 14)
# Episodes store 16-bit depth. This unit keeps 0.1 mm of floating-point depth, up to 6.5 m.
_FLOAT_DEPTH_UNIT_M = 1e-4
_MAX_PRINCIPAL_POINT_OFFSET = 0.15  # from the image center, as a fraction of the image size
_MAX_MASK_BORDER_FRACTION = 0.9


@dataclass(frozen=True)
class FrameFiles:
    color: Files
    depth: Files
    mask: Files


class CameraFile(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    path: Path
    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    depth_unit_m: PositiveFloat | None = None
    width: PositiveInt | None = None
    height: PositiveInt | None = None
    distortion: list[float] = []
    world_from_camera: list[list[float]] | None = None

    @field_validator("distortion", mode="before")
    @classmethod
    def _flatten_distortion(cls, value: Any) -> list[float]:
        coefficients = [] if value is None else np.ravel(value).tolist()
        if len(coefficients) not in _OPENCV_COEFFICIENT_COUNTS:
            raise ValueError("expected a list of OpenCV's coefficients, such as [k1, k2, p1, p2, k3]")
        return coefficients

    @field_validator("world_from_camera", mode="before")
    @classmethod
    def _reshape_pose(cls, value: Any) -> list[list[float]] | None:
        if value is None:
            return None
        matrix = np.array(value)
        if matrix.shape not in ((4, 4), (3, 4), (16,), (12,)) or matrix.dtype.kind not in "if":
            raise ValueError("expected a 4×4 matrix of numbers")
        matrix = matrix.reshape(-1, 4)
        if not np.allclose(matrix[3:], [0, 0, 0, 1], atol=1e-6):
            is_transposed = np.allclose(matrix[:, 3], [0, 0, 0, 1], atol=1e-6)
            raise ValueError(f"its last row is not [0, 0, 0, 1]{'; it is transposed' * is_transposed}")
        return [*matrix[:3].tolist(), [0, 0, 0, 1]]

    @property
    def matrix(self) -> Float[np.ndarray, "3 3"]:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def pose(self) -> Transform:
        """`world_from_camera`, or the identity if it is missing."""
        return np.array(self.world_from_camera or np.eye(4))


def read_camera_file(camera_directory: Path, notes: Notes) -> CameraFile:
    path = list_entries(camera_directory).get(CAMERA_FILE, camera_directory / CAMERA_FILE)
    content = read_json(path)
    if not isinstance(content, dict):
        raise BadInput(f"{path} must hold a JSON object with fx, fy, cx, cy and depth_unit_m")
    camera_file = validate_manifest(CameraFile, content | {"path": path}, path)
    require_rotations(f"world_from_camera in {path}", camera_file.pose[:3, :3])
    if unknown_keys := sorted(content.keys() - CameraFile.model_fields.keys()):
        notes.append(f"ignored unknown keys in {CAMERA_FILE}: {', '.join(unknown_keys)}")
    return camera_file


def read_footage(camera_file: CameraFile, files: FrameFiles) -> Footage:
    footage = Footage.of(camera_file.matrix, camera_file.pose, files.color, files.depth, files.mask)
    _check_image_size(camera_file, footage.camera.width, footage.camera.height)
    if any(camera_file.distortion):
        footage = replace(footage, distortion=tuple(camera_file.distortion))
    _check_mask_polarity(footage)
    if (depth_path := next(filter(None, files.depth), None)) is None:
        return footage
    if (source_unit_m := camera_file.depth_unit_m) is None:
        raise BadInput(f"{camera_file.path}: missing key `depth_unit_m`, the metres per depth value")
    is_float = depth_path.suffix.lower() == ".npy" and read_array(depth_path).dtype.kind == "f"
    stored_unit_m = _FLOAT_DEPTH_UNIT_M if is_float else source_unit_m
    camera = footage.camera.model_copy(update={"depth_unit_m": stored_unit_m})
    return replace(footage, camera=camera, depth_scale=source_unit_m / stored_unit_m)


def _check_image_size(camera_file: CameraFile, width: int, height: int) -> None:
    stated_size = (camera_file.width or width, camera_file.height or height)
    if stated_size != (width, height):
        raise BadInput(
            f"{camera_file.path} is for {stated_size[0]}×{stated_size[1]} images, "
            f"but the color images are {width}×{height}"
        )
    offset = max(abs(camera_file.cx / width - 0.5), abs(camera_file.cy / height - 0.5))
    if camera_file.width is None and offset > _MAX_PRINCIPAL_POINT_OFFSET:
        raise BadInput(
            f"{camera_file.path}: cx={camera_file.cx:g}, cy={camera_file.cy:g} is far from the center of the "
            f"{width}×{height} images, so the intrinsics seem to be for another resolution; "
            "if they are correct, also give width and height"
        )


def _check_mask_polarity(footage: Footage) -> None:
    index = next((index for index, path in enumerate(footage.masks) if path), None)
    if index is None or (mask := footage.mask(index)) is None:
        return
    if np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > _MAX_MASK_BORDER_FRACTION:
        raise BadInput(
            f"{footage.masks[index]} covers the image border, so it seems inverted; "
            "the object must be white and the background black"
        )
