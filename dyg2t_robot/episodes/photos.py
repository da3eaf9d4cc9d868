"""A folder of calibration photos, as `calibrate` takes them or a user brings them. See docs/rig.md."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from pydantic import Field, PositiveFloat

from calibration.board import BoardFinder, Grey, why_not_found
from calibration.record import Calibration
from calibration.settings import Board
from calibration.views import Kind, View, sight
from dyg2t_robot.episodes.recording import read_image
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.files import read_manifest, write_bytes, write_manifest
from hardware.optics import Lens
from hardware.pinhole import Row
from hardware.protocols import Frame
from hardware.settings import Record

MANIFEST = "photos.json"
_CALISCOPE = "camera_array.toml"
_SUFFIXES = (".png", ".jpg", ".jpeg")
_DEPTH = "_depth"
_MAX_VIEWS = 500


class PhotoCamera(Lens):
    depth_unit_m: PositiveFloat = 0.001
    serial: str | None = None


class Pose(Record):
    kind: Kind
    base_from_flange: tuple[Row, Row, Row, Row] | None = None
    joints_rad: tuple[float, ...] = ()


class Index(Record):
    """A photo that `views` does not list is `free`; or, if its view's name is `table`, that."""

    cameras: dict[str, PhotoCamera] = Field(min_length=1)
    views: dict[str, Pose] = Field(default_factory=dict)
    rig: str | None = None
    kept: Calibration | None = None


class Photos:
    def __init__(self, folder: Path, index: Index) -> None:
        self.folder, self.index = folder, index

    @classmethod
    def open(cls, folder: Path) -> Self:
        if (path := folder / MANIFEST).exists():
            with reading(path):
                index = Index(**read_manifest(path))
                for name, pose in index.views.items():
                    if pose.kind in ("held", "touch") and not _is_pose(pose.base_from_flange):
                        raise ValueError(f"view {name} needs a rigid base_from_flange, in metres")
                return cls(folder, index)
        if (path := folder / _CALISCOPE).exists():
            with reading(path):
                entries = tomllib.loads(path.read_text("utf-8-sig"))["cameras"]
                return cls(folder, Index(cameras={f"cam{key}": _caliscope(e) for key, e in entries.items()}))
        raise BadInput(f"{folder} has no {MANIFEST} or {_CALISCOPE} to give the cameras' intrinsics")

    def board(self, otherwise: Board) -> Board:
        """A folder from Caliscope describes its own board."""
        if not (path := self.folder / "charuco.toml").exists():
            return otherwise
        with reading(path):
            entry = tomllib.loads(path.read_text("utf-8-sig"))
            square_m = entry["square_size_override_cm"] / 100
            shape = {key: entry[key] for key in ("columns", "rows", "dictionary")}
            return Board(**shape, square_m=square_m, marker_m=entry["aruco_scale"] * square_m, thickness_m=0)

    def add(self, pose: Pose, frames: Mapping[str, Frame]) -> None:
        name = f"{len(self.index.views):02d}"
        for camera, frame in frames.items():
            for ending, image in (("", cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY)), (_DEPTH, frame.depth)):
                write_bytes(
                    self.folder / f"{camera}_{name}{ending}.png", cv2.imencode(".png", image)[1].tobytes()
                )
        self.index = self.index.model_copy(update={"views": self.index.views | {name: pose}})
        write_manifest(self.folder / MANIFEST, self.index.model_dump())

    def views(self, board: Board) -> list[View]:
        paths, finder = dict(self._paths()), BoardFinder(board)
        names = sorted({view for _, view in paths if not view.endswith(_DEPTH)} | set(self.index.views))
        if len(names) > _MAX_VIEWS:
            raise BadInput(f"{self.folder} has {len(names)} views; keep at most {_MAX_VIEWS}")
        views = [self._view(name, paths, board, finder) for name in names]
        for camera in self.index.cameras:
            if not any(camera in view.sightings for view in views):
                own = [path for (name, _), path in paths.items() if name == camera]
                if not own:
                    raise BadInput(f"{self.folder} has no photo named like {camera}_00.png")
                why = why_not_found(board, self._grey(camera, own[0]))
                raise BadInput(f"the board is in no photo of {camera}; in {own[0].name}, {why}")
        finder.require_row_count()
        return views

    def _view(
        self, name: str, paths: Mapping[tuple[str, str], Path], board: Board, finder: BoardFinder
    ) -> View:
        pose = self.index.views.get(name) or Pose(kind="table" if name == "table" else "free")
        view = View(name, pose.kind, np.array(pose.base_from_flange) if pose.base_from_flange else None)
        for camera, lens in self.index.cameras.items():
            if (path := paths.get((camera, name))) and (corners := finder.find(self._grey(camera, path))):
                depth_m = None
                if depth := paths.get((camera, name + _DEPTH)):
                    depth_m = lens.depth_unit_m * read_image(depth, cv2.IMREAD_ANYDEPTH, lens)
                view.sightings[camera] = sight(board, lens, corners, pose.kind, depth_m)
        return view

    def _grey(self, camera: str, path: Path) -> Grey:
        return read_image(
            path, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION, self.index.cameras[camera]
        )

    def _paths(self) -> Iterator[tuple[tuple[str, str], Path]]:
        for path in sorted(self.folder.iterdir()):
            owners = [camera for camera in self.index.cameras if path.stem.startswith(f"{camera}_")]
            if owners and path.suffix.lower() in _SUFFIXES:
                camera = max(owners, key=len)
                yield (camera, path.stem[len(camera) + 1 :]), path


def _is_pose(rows: tuple[Row, ...] | None) -> bool:
    pose = np.array(rows or np.zeros((4, 4)))
    return np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-3) and np.abs(pose[:3, 3]).max() < 2


def _caliscope(entry: dict) -> PhotoCamera:
    (width, height), ((fx, _, cx), (_, fy, cy), _) = entry["size"], entry["matrix"]
    return PhotoCamera(
        width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy, distortion=entry["distortions"]
    )
