"""One-sided clouds of ropes, cloth and solids, cropped from real and simulated depth as a user would."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import Delaunay, KDTree

from dyg2t_robot.config import load_settings
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.importers.gs_demo import read_gs_dynamics
from dyg2t_robot.io.point_clouds import read_cloud
from dyg2t_robot.perception.centre_line import trace
from dyg2t_robot.perception.clouds import clusters
from hardware.pinhole import Pinhole
from hardware.settings import Points
from hardware.sim.rope import Rope
from hardware.triangles import Faces

Mask = Bool[np.ndarray, "height width"]

_ABOVE_TABLE_M = 0.005
_CROP_MARGIN_M, _CROP_HEIGHT_M = 0.06, 0.12
_PIXEL_M = 0.0005
_ROPE_AXIS_HEIGHT_M = 0.013
_PATCH_SIDE_M, _CLOTH_THICKNESS_M = 0.15, 0.002
# Model-labelled: the image's name, and a box (left, top, right, bottom) in pixels around one object.
_SOLID_BOXES = {
    "block, end on": ("4", (195, 215, 300, 375)),
    "block, side on": ("7", (10, 190, 185, 325)),
    "tin": ("0", (15, 250, 130, 365)),
    "bowl": ("2", (390, 195, 550, 320)),
    "lunch box": ("5", (330, 125, 565, 275)),
}


@dataclass(frozen=True)
class Scan:
    """`expected_size` is a rope's length in m, or a footprint's area in m². None if it is not known."""

    kind: str
    cloud_m: Points
    expected_size: float | None = None


def unproject_depth(camera: Pinhole, depth: Float[np.ndarray, "height width"], mask: Mask) -> Points:
    points_m = camera.pose[:3, 3] + camera.depth_unit_m * depth[..., None] * camera.rays()
    return points_m[mask & (depth > 0)].astype(float)


def read_rope_scans(directory: Path) -> Iterator[Scan]:
    """The fused cloud, and the part of it that each camera sees. The masks alone give the length."""
    calibration, snapshot = read_gs_dynamics(directory)
    cloud_m = read_cloud(directory / "start.ply")
    section_m = np.insert(
        np.mgrid[-0.4:0.4:0.002, -0.4:0.4:0.002].reshape(2, -1).T, 2, _ROPE_AXIS_HEIGHT_M, 1
    )
    for name, camera in calibration.cameras.items():
        columns, rows = camera.project(section_m)[:, :2].round().astype(int).T
        mask = snapshot.masks[name]
        section_m = section_m[mask[rows.clip(0, camera.height - 1), columns.clip(0, camera.width - 1)]]
    line = trace(section_m)
    assert line is not None
    yield Scan("rope", cloud_m, line.length_m)
    for camera in calibration.cameras.values():
        pixels, depths_m = np.hsplit(camera.project(cloud_m), [2])
        nearest_m = np.array([depths_m[near].min() for near in KDTree(pixels).query_ball_point(pixels, 1.5)])
        yield Scan("rope", cloud_m[depths_m[:, 0] < nearest_m + 0.008], line.length_m)


def read_cable_scans(directory: Path) -> Iterator[Scan]:
    for name, expected in json.loads((directory / "expected.json").read_text()).items():
        camera = Pinhole(**json.loads((directory / name / "camera.json").read_text()))
        depth, mask = (_read_image(directory / name / kind / "0000.png") for kind in ("depth", "mask"))
        yield Scan("rope", unproject_depth(camera, depth, mask > 0), expected["length_m"])


def read_sheet_scans(directory: Path) -> Iterator[Scan]:
    """Squares of bare table, raised by a cloth's thickness: flat cloth with real noise."""
    for name, camera in _read_table_cameras(directory).items():
        depth, bare = (_read_image(directory / f"{name}_{kind}.png") for kind in ("depth", "bare"))
        table_m = unproject_depth(camera, depth, bare > 0)
        offsets_m = table_m[:, :2] - np.median(table_m[:, :2], axis=0)
        patch_m = table_m[np.abs(offsets_m).max(1) < _PATCH_SIDE_M / 2]
        yield Scan("cloth", patch_m + np.array([0, 0, _CLOTH_THICKNESS_M]))


def read_solid_scans(directory: Path) -> Iterator[Scan]:
    cameras = _read_table_cameras(directory)
    for name, (left, top, right, bottom) in _SOLID_BOXES.values():
        depth = _read_image(directory / f"{name}_depth.png")
        mask = np.zeros(depth.shape, bool)
        mask[top:bottom, left:right] = True
        cloud_m = unproject_depth(cameras[name], depth, mask)
        yield Scan("toy", clusters(cloud_m[cloud_m[:, 2] > _ABOVE_TABLE_M], 0.01)[0])


def simulate_scans(kind: str, model: str, seed: int, **properties: object) -> Iterator[Scan]:
    """One scan for each camera. A cloth is cropped to its outline, and any other object by its height."""
    settings = load_settings(kind, flags={"sim": {"cameras": {"model": model}, kind: properties}})
    rig, truth = open_cell(settings, np.random.default_rng(seed))
    surface_m, specimen = truth.surface(10_000), truth.layout.specimen
    mesh = specimen.mesh(truth.vertices())
    size = specimen.length_m if isinstance(specimen, Rope) else measure_footprint(mesh.vertices_m, mesh.faces)
    for name, camera in rig.calibration.cameras.items():
        depth = rig.cameras[name].read(1.0).depth
        cloud_m = unproject_depth(camera, depth, depth > 0)
        cloud_m = cloud_m[cloud_m[:, 2] < _CROP_HEIGHT_M]
        if kind == "cloth":
            yield Scan(kind, cloud_m[Delaunay(surface_m[:, :2]).find_simplex(cloud_m[:, :2]) >= 0], size)
        else:
            cloud_m = cloud_m[cloud_m[:, 2] > _ABOVE_TABLE_M]
            distances_m = KDTree(surface_m[::5, :2]).query(cloud_m[:, :2])[0]
            yield Scan(kind, cloud_m[distances_m < _CROP_MARGIN_M], size)


def measure_footprint(vertices_m: Points, faces: Faces) -> float:
    """The area in m² that a mesh covers, seen from above."""
    image = np.zeros((2000, 2000), np.uint8)
    for corners in np.round((vertices_m[faces, :2] + 0.5) / _PIXEL_M).astype(np.int32):
        cv2.fillConvexPoly(image, corners, 1)
    contours = cv2.findContours(image, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return max(map(cv2.contourArea, contours)) * _PIXEL_M**2


def _read_table_cameras(directory: Path) -> dict[str, Pinhole]:
    records = json.loads((directory / "cameras.json").read_text())
    return {name: Pinhole(**record["camera"]) for name, record in records.items()}


def _read_image(path: Path) -> np.ndarray:
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_ANYDEPTH))
