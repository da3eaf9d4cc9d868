"""A fall as the paper's datasets hold one: ten colour views with masks, and no depth."""

from pathlib import Path

import numpy as np
from filelock import FileLock

from benchmarks.bodies import BODIES, FRAME_S, FRAMES, TUNING_BODIES, fall
from calibration.record import Calibration
from dyg2t_robot.config import load_settings
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import Episode, Snapshot
from dyg2t_robot.episodes.tracks import TRACK_FILE
from dyg2t_robot.files import atomically
from dyg2t_robot.track import track
from hardware.pinhole import Pinhole
from hardware.protocols import Frame
from hardware.raster import draw
from hardware.sim.meshes import Mesh, shaded
from hardware.sim.specimen import blotches
from hardware.transforms import look_at
from hardware.triangles import refine, vertex_normals

SEEN = 20
_VIEWS, _PIXELS, _FOCAL_PX, _DISTANCE_M = 10, 512, 700.0, 1.0
_TRUE_POINTS = 20_000
_COLOURS = [[200, 50, 40], [240, 200, 70], [50, 110, 60], [235, 230, 220], [50, 70, 150]]


def _cameras(views: int, pixels: int) -> dict[str, Pinhole]:
    """Round the upper hemisphere, at two heights."""
    around, up = 2 * np.pi * np.arange(views) / views, np.resize([0.15, 0.8], views)
    centre_m, middle_px, focal_px = np.array([0, 0, 0.12]), (pixels - 1) / 2, _FOCAL_PX * pixels / _PIXELS
    ways = np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    lens = {"fx": focal_px, "fy": focal_px, "cx": middle_px, "cy": middle_px, "depth_unit_m": 0.001}
    return {
        f"camera_{index}": Pinhole(
            width=pixels, height=pixels, world_from_camera=look_at(eye_m, centre_m).tolist(), **lens
        )
        for index, eye_m in enumerate(centre_m + _DISTANCE_M * ways)
    }


def _snapshot(mesh: Mesh, cameras: dict[str, Pinhole], time_s: float) -> Snapshot:
    frames, masks = {}, {}
    for name, camera in cameras.items():
        depth_m = np.full((camera.height, camera.width), np.inf)
        rgb = np.full((*depth_m.shape, 3), 128, np.uint8)
        draw(camera.project(mesh.vertices_m), mesh.rgb, mesh.faces, rgb, depth_m)
        frames[name], masks[name] = Frame(time_s, rgb, np.zeros(rgb.shape[:2], np.uint16)), depth_m < np.inf
    return Snapshot(None, frames, 0, masks)


def film(name: str, folder: Path, views: int = _VIEWS, pixels: int = _PIXELS, seen: int = SEEN) -> None:
    """`seen` is a dataset of the first frames. `unseen` is an episode of the rest, for scoring."""
    bodies = BODIES | TUNING_BODIES
    rng = np.random.default_rng([9700, seed := list(bodies).index(name)])
    fallen, cameras, times_s = fall(bodies[name], rng), _cameras(views, pixels), FRAME_S * np.arange(FRAMES)
    fine, fine_faces = refine(faces := fallen.faces, 6)
    rgb = blotches(fine.at(fallen.vertices_m[0]), _COLOURS, 0.03, seed)
    snapshots = [
        _snapshot(
            shaded(fine.at(at_m), fine.at(vertex_normals(at_m, faces)), rgb, fine_faces), cameras, time_s
        )
        for at_m, time_s in zip(fallen.vertices_m, times_s, strict=True)
    ]
    calibration = Calibration(cameras=cameras, mount=None, tool=None)
    (dataset := Dataset(folder / "seen")).begin("sim", None, load_settings("toy"), None)
    Episode.create(dataset.episode_folder(0), calibration, {}).add_move(None, snapshots[:seen])
    Episode.create(folder / "unseen", calibration, {}).add_move(None, snapshots[seen:])
    true_m = fallen.material_points(_TRUE_POINTS, rng).astype(np.float32)
    np.savez(folder / "truth.npz", times=times_s, points=true_m)


def reconstructed(scratch: Path, name: str) -> Path:
    with FileLock(scratch / f"fall_{name}.lock"):
        if not (folder := scratch / f"fall_{name}").exists():
            with atomically(folder) as partial:
                film(name, partial)
        if not (seen(folder) / TRACK_FILE).exists():
            track(folder / "seen")
    return folder


def seen(folder: Path) -> Path:
    return Dataset(folder / "seen").episode_folder(0)
