"""Compares the simulated depth sensors with real ones, at the real cameras' intrinsics and poses."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from benchmarks.depth_statistics import (
    Image,
    Mask,
    compute_plane_residual,
    compute_points,
    find_far_edges,
    measure_table_noise,
)
from hardware.pinhole import Pinhole
from hardware.settings import Points
from hardware.sim.depth_sensor import DepthSensor
from hardware.sim.meshes import Mesh, merge, rope_mesh, thing_mesh
from hardware.sim.sensor_models import SENSOR_MODELS, ModelName, SensorModel, StereoModule
from hardware.sim.thing import Thing
from hardware.tube import resample

_STEREO_MODEL_NAMES = [name for name, model in SENSOR_MODELS.items() if model.stereo]
# The dataset names no camera. The first group has the invalid left band of a narrow depth field of view.
SCENE_GROUPS = {"narrow": ("0", "2", "3"), "wide": ("4", "5", "7", "8")}
_SEED_COUNT = 5
_LIGHT_GRAY = (200, 200, 200)
_EMPTY_MESH = Mesh(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros((0, 3), int))
_STEP_BINS_M = {"low_edge_ramp_mm": (0.015, 0.06), "high_edge_ramp_mm": (0.09, 0.3)}
_ROPE_THICKNESS_M = 0.028  # Matches the area of the four masks.
_CABLE_THICKNESS_M = 0.008
_CABLE_BINS_MM = (0, 2, 4, 6, 8, 10, 12, 20, 30)
_D405 = replace(SENSOR_MODELS["d435"], stereo=StereoModule(np.radians(87), 0.018, 0.0))


def _read_gray(path: Path) -> np.ndarray:
    image = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH)
    if image is None:
        raise FileNotFoundError(path)
    return image


def _simulate_depth(model: SensorModel, camera: Pinhole, mesh: Mesh, seed: int) -> Image:
    return DepthSensor(model, camera, np.random.default_rng(seed)).measure_depth(mesh) / 1000


def _create_rope(axis_xy_m: np.ndarray, thickness_m: float) -> Mesh:
    axis_m = np.column_stack([axis_xy_m, np.full(len(axis_xy_m), thickness_m / 2)])
    return rope_mesh(resample(axis_m, 50), thickness_m / 2, _LIGHT_GRAY)


def _create_clutter(camera: Pinhole, rng: np.random.Generator) -> Mesh:
    """Return cylinders of 1 to 12 cm height in the part of the image where the real objects stand."""
    rays = camera.rays_through(np.array(list(product((170.0, 320.0, 470.0), (150.0, 300.0)))))
    positions_m = camera.pose[:3, 3] - rays * camera.pose[2, 3] / rays[:, 2:]
    things = [Thing(at_m[:2], 0.04, rng.uniform(0.01, 0.12), False, np.full(3, 200)) for at_m in positions_m]
    return merge([thing_mesh(thing) for thing in things])._replace(depth_fraction=1.0)


def _summarize_tables(
    tables: Iterable[tuple[Pinhole, Image, Mask]], cluttered: Iterable[tuple[Pinhole, Image]]
) -> dict[str, float]:
    rows = [measure_table_noise(*table) for table in tables]
    step_m, ramp_m = np.concatenate([find_far_edges(*scene) for scene in cluttered]).T
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]} | {
        key: 1000 * float(np.median(ramp_m[(step_m > low_m) & (step_m < high_m)]))
        for key, (low_m, high_m) in _STEP_BINS_M.items()
    }


def _measure_fixed_fraction(model: SensorModel, camera: Pinhole, bare: Mask, seed: int) -> float:
    """Return the correlation of two frames' residuals, which is the fixed fraction of their variance."""
    sensor = DepthSensor(model, camera, np.random.default_rng(seed))
    pair_m = np.array(
        [compute_plane_residual(camera, sensor.measure_depth(_EMPTY_MESH) / 1000, bare) for _ in range(2)]
    )
    return float(np.corrcoef(pair_m[:, np.isfinite(pair_m).all(0)])[0, 1])


def compare_tables(
    directory: Path, scene_names: Sequence[str], model_names: Sequence[ModelName]
) -> dict[str, dict[str, float]]:
    records = json.loads((directory / "cameras.json").read_text())
    scenes = [
        (
            Pinhole(**records[name]["camera"]),
            _read_gray(directory / f"{name}_depth.png") / 1000,
            _read_gray(directory / f"{name}_bare.png") > 0,
        )
        for name in scene_names
    ]
    result = {"real": _summarize_tables(scenes, (scene[:2] for scene in scenes))}
    trials = [(camera, bare, seed) for seed, (camera, _, bare) in enumerate(scenes * _SEED_COUNT)]
    for name in model_names:
        model = SENSOR_MODELS[name]
        result[name] = _summarize_tables(
            (
                (camera, _simulate_depth(model, camera, _EMPTY_MESH, seed), bare)
                for camera, bare, seed in trials
            ),
            (
                (
                    camera,
                    _simulate_depth(
                        model, camera, _create_clutter(camera, np.random.default_rng(seed)), seed
                    ),
                )
                for camera, _, seed in trials
            ),
        )
        result[name]["fixed_fraction"] = float(
            np.mean([_measure_fixed_fraction(model, *trial) for trial in trials])
        )
    return result


def _read_rope_cameras(directory: Path) -> list[Pinhole]:
    """The source's z axis points down, so its frame is rotated by half a turn about x."""
    cameras = []
    for rotation, position_m, matrix in zip(
        *(np.load(directory / f"{name}_list.npy") for name in ("R", "t", "intr")), strict=True
    ):
        pose = np.diag([1, -1, -1, 1]) @ np.block([[rotation, position_m[:, None]], [np.eye(4)[3:]]])
        (fx, _, cx), (_, fy, cy) = matrix[:2]
        cameras.append(
            Pinhole(
                width=640,
                height=480,
                fx=fx,
                fy=fy,
                cx=cx,
                cy=cy,
                depth_unit_m=0.001,
                world_from_camera=pose.tolist(),
            )
        )
    return cameras


def _fit_axis(points_m: Points) -> np.ndarray:
    """Return the median (x, y) of every 2 cm of geodesic distance from one end of a rope's cloud."""
    tree = KDTree(points_m[:, :2])
    graph = tree.sparse_distance_matrix(tree, 0.015)
    bins = (dijkstra(graph, indices=dijkstra(graph, indices=0).argmax()) / 0.02).astype(int)
    return np.array([np.median(points_m[bins == index, :2], axis=0) for index in np.unique(bins)])


def _measure_axis_distance(points_m: Points, axis_xy_m: np.ndarray) -> np.ndarray:
    return KDTree(resample(axis_xy_m, 1000)).query(points_m[:, :2])[0]


def _summarize_rope(points_m: Points, axis_xy_m: np.ndarray) -> dict[str, float]:
    distance_m = _measure_axis_distance(points_m, axis_xy_m)
    return {
        "top_height_mm": 1000 * float(np.percentile(points_m[:, 2], 95)),
        "median_height_mm": 1000 * float(np.median(points_m[:, 2])),
        "axis_distance_p90_mm": 1000 * float(np.percentile(distance_m, 90)),
        "axis_distance_p99_mm": 1000 * float(np.percentile(distance_m, 99)),
    }


def compare_rope(directory: Path) -> dict[str, dict[str, float]]:
    """Compare the fused cloud of four masked views of a thick rope."""
    real_m = np.asarray(trimesh.load(directory / "pcd.ply").vertices) * [1, -1, -1]  # type: ignore[attr-defined]
    axis_xy_m, cameras = _fit_axis(real_m), _read_rope_cameras(directory)
    mesh, result = _create_rope(axis_xy_m, _ROPE_THICKNESS_M), {"real": _summarize_rope(real_m, axis_xy_m)}
    ideal = SENSOR_MODELS["ideal"]
    masks = [
        _simulate_depth(ideal, each, mesh, 0) < _simulate_depth(ideal, each, _EMPTY_MESH, 0)
        for each in cameras
    ]
    for name, model in SENSOR_MODELS.items():
        views_m = [
            compute_points(camera, _simulate_depth(model, camera, mesh, seed))[mask]
            for seed, (camera, mask) in enumerate(zip(cameras, masks, strict=True))
        ]
        result[name] = _summarize_rope(_downsample(np.concatenate(views_m)), axis_xy_m)
    return result


def _downsample(points_m: Points) -> Points:
    """Return the centroid of each 5 mm voxel, as in the real cloud."""
    points_m = points_m[np.isfinite(points_m[:, 2])]
    _, voxel, counts = np.unique(points_m // 0.005, axis=0, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(voxel, column) / counts for column in points_m.T])


def _measure_cable_profile(camera: Pinhole, depth_m: Image, axis_xy_m: np.ndarray) -> np.ndarray:
    """Return the median height in millimeters in each bin of distance from the axis, above the last bin's."""
    points_m = compute_points(camera, depth_m)[depth_m > 0]
    is_near = (np.abs(points_m[:, :2] - axis_xy_m.mean(0)) < np.ptp(axis_xy_m, axis=0) / 2 + 0.04).all(1)
    points_m = points_m[is_near][::3]
    distance_mm = 1000 * _measure_axis_distance(points_m, axis_xy_m)
    heights_m = np.array(
        [
            np.median(points_m[(distance_mm >= low) & (distance_mm < high), 2])
            for low, high in pairwise(_CABLE_BINS_MM)
        ]
    )
    return 1000 * (heights_m[:-1] - heights_m[-1])


def compare_cable(directory: Path) -> dict[str, dict[str, float]]:
    """Compare the cross-section of a thin cable, with the simulated matcher given a D405's baseline."""
    profiles_mm: dict[str, list[np.ndarray]] = {"real": [], "simulated": [], "ideal": []}
    for seed, (name, expected) in enumerate(json.loads((directory / "expected.json").read_text()).items()):
        camera = Pinhole(**json.loads((directory / name / "camera.json").read_text()))
        axis_xy_m = np.array(expected["centerline_xy_m"])
        mesh = _create_rope(axis_xy_m, _CABLE_THICKNESS_M)
        depths_m = {
            "real": _read_gray(directory / name / "depth" / "0000.png") * camera.depth_unit_m,
            "simulated": _simulate_depth(_D405, camera, mesh, seed),
            "ideal": _simulate_depth(SENSOR_MODELS["ideal"], camera, mesh, seed),
        }
        for source, depth_m in depths_m.items():
            profiles_mm[source].append(_measure_cable_profile(camera, depth_m, axis_xy_m))
    labels = [f"{low}–{high}" for low, high in pairwise(_CABLE_BINS_MM[:-1])]
    return {
        source: dict(zip(labels, np.mean(rows, axis=0), strict=True)) for source, rows in profiles_mm.items()
    }


def measure(scratch: Path) -> dict[str, Any]:
    data = Path(os.environ["DYG2T_TEST_DATA"])
    return {
        "tables": {
            group: compare_tables(data / "realsense-tables", names, _STEREO_MODEL_NAMES)
            for group, names in SCENE_GROUPS.items()
        },
        "rope": compare_rope(data / "real-rope"),
        "cable": compare_cable(data / "d405-cable"),
    }
