"""Reads a point cloud from any supported format, and writes one as PLY."""

from pathlib import Path

import numpy as np

from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.files import write_bytes
from dyg2t_robot.io.limits import check_file_size
from dyg2t_robot.io.meshes import read_obj, read_stl, sample_mesh
from dyg2t_robot.io.pcd import read_pcd
from dyg2t_robot.io.ply import encode_ply, read_ply
from dyg2t_robot.io.point_tables import read_npy, read_xyz
from hardware.settings import Points

READERS = {".ply": read_ply, ".pcd": read_pcd, ".npy": read_npy, ".obj": read_obj, ".stl": read_stl}
READERS |= dict.fromkeys((".xyz", ".xyzn", ".xyzrgb", ".csv", ".tsv", ".txt", ".pts", ".asc"), read_xyz)
_MIN_POINTS = 5
_MIN_OPACITY_LOGIT = -2.2  # An opacity of 0.1.


def write_cloud(path: Path, points_m: Points) -> None:
    write_bytes(path, encode_ply(points_m))


def read_cloud(path: Path, include_transparent: bool = True) -> Points:
    """Return a file's finite points, in its own unit and frame. A mesh is sampled by area.

    `include_transparent` also keeps Gaussians whose opacity is below 0.1.
    """
    path = Path(path)
    with reading(path), np.errstate(all="ignore"):
        check_file_size(path)
        geometry = READERS.get(path.suffix.lower(), read_ply)(path)
        points = sample_mesh(geometry.points, geometry.faces) if len(geometry.faces) else geometry.points
        is_valid = np.isfinite(points).all(1)
        if not (include_transparent or geometry.opacity_logits is None or len(geometry.faces)):
            is_valid &= geometry.opacity_logits > _MIN_OPACITY_LOGIT
    if (count := is_valid.sum()) < _MIN_POINTS:
        problem = f"has only {count} points" if count else "is empty: it has no finite, visible points"
        raise BadInput(f"{path} {problem}; a shape needs at least {_MIN_POINTS}")
    return points if is_valid.all() else points[is_valid]
