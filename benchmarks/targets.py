"""Time and peak memory of loading a target in each format, at a usual size and at five million points."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from hardware.settings import Points
from hardware.triangles import Faces
from hardware.tube import tube_surface

_SIZES = {"usual": 5_000, "five_million": 5_000_000}
_AROUND = 50
# Linux starts VmHWM anew in a child, where getrusage would hand on the parent's peak.
_LOAD = """
import json, pathlib, re, sys, time
from dyg2t_robot.config import load_settings
from dyg2t_robot.goals.cloud_files import read_shape
workspace = load_settings().rig.workspace
wall_s, cpu_s = time.perf_counter(), time.process_time()
read_shape(sys.argv[1], workspace)
wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
peak_kb = int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
print(json.dumps({"seconds": wall_s, "cpu_seconds": cpu_s, "peak_mb": peak_kb / 1024}))
"""


def _rope(count: int) -> tuple[Points, Faces]:
    """Rings of points along an arc, and the triangles between them."""
    turn = np.linspace(-1, 1, 45)
    axis_m = np.column_stack([0.217 * np.sin(turn), 0.217 * np.cos(turn) - 0.17, 0 * turn + 0.008])
    ring, place = np.divmod(np.arange(count), _AROUND)
    points_m = tube_surface(axis_m, 0.008, np.column_stack([ring / ring[-1], 2 * np.pi * place / _AROUND]))
    first = np.arange(count - _AROUND - 1, dtype=np.int32)[:, None]
    faces = first + np.array([0, 1, _AROUND, 1, _AROUND + 1, _AROUND], np.int32)
    return points_m, faces.reshape(-1, 3)


def _text(rows: np.ndarray, line: str) -> bytes:
    return b"".join(((line * len(part)) % tuple(part.ravel().tolist())).encode() for part in _parts(rows))


def _parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, 50)


def _lzf(data: bytes) -> bytes:
    """Literal runs alone: the coordinates of a scan hardly compress."""
    runs = np.frombuffer(data, np.uint8).reshape(-1, 12)
    return np.array([13 * len(runs), len(data)], "<u4").tobytes() + np.insert(runs, 0, 11, axis=1).tobytes()


def _rows(*columns: np.ndarray) -> bytes:
    return np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in columns]).tobytes()


def _files(count: int) -> dict[str, Callable[[], list[bytes] | Iterator[bytes]]]:
    points_m, faces = _rope(count)
    single, xyz = points_m.astype("<f4"), _text(points_m, "%.6f %.6f %.6f\n")
    # An STL repeats its corners, so a third as many faces hold as many points.
    corners_m = single[faces[::6]].reshape(-1, 9)
    facet = "facet normal 0 0 1\nouter loop\n" + 3 * "vertex %e %e %e\n" + "endloop\nendfacet\n"

    def ply(encoding: str, kind: str = "float", more: str = "", tail: str = "") -> bytes:
        properties = "".join(f"property {kind} {name}\n" for name in f"x y z {more}".split())
        return f"ply\nformat {encoding} 1.0\nelement vertex {count}\n{properties}{tail}end_header\n".encode()

    def pcd(encoding: str) -> bytes:
        return f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {count}\nHEIGHT 1\nDATA {encoding}\n".encode()

    def gaussians() -> Iterator[bytes]:
        yield ply("binary_little_endian", more=" ".join(["opacity scale_0", *(f"f_{i}" for i in range(57))]))
        yield from (np.pad(part, [(0, 0), (0, 59)]).tobytes() for part in _parts(single))

    mesh = f"element face {len(faces)}\nproperty list uchar int vertex_indices\n"
    return {
        "binary.ply": lambda: [ply("binary_little_endian"), single.tobytes()],
        "big_endian_double.ply": lambda: [
            ply("binary_big_endian", "double"),
            points_m.astype(">f8").tobytes(),
        ],
        "ascii_normals_colours.ply": lambda: [
            ply("ascii", more="nx ny nz red green blue"),
            xyz.replace(b"\n", b" 0.577350 0.577350 -0.577350 200 120 40\r\n"),
        ],
        "gaussians.ply": gaussians,
        "mesh.ply": lambda: [
            ply("binary_little_endian", tail=mesh),
            single.tobytes(),
            _rows(np.full((len(faces), 1), 3, np.uint8), faces),
        ],
        "ascii.pcd": lambda: [pcd("ascii"), xyz],
        "binary.pcd": lambda: [pcd("binary"), single.tobytes()],
        "compressed.pcd": lambda: [pcd("binary_compressed"), _lzf(single.T.tobytes())],
        "blanks.xyz": lambda: [xyz],
        "commas.csv": lambda: [b"x,y,z\n", xyz.replace(b" ", b",")],
        "array.npy": lambda: [_npy_header(count), points_m.tobytes()],
        "points.obj": lambda: [b"v ", xyz.replace(b"\n", b"\nv ")[:-2]],
        "binary.stl": lambda: [
            bytes(80) + len(corners_m).to_bytes(4, "little"),
            _rows(corners_m[:, :3], corners_m, np.zeros((len(corners_m), 1), "<u2")),
        ],
        "ascii.stl": lambda: [b"solid\n", _text(corners_m, facet), b"endsolid\n"],
    }


def _npy_header(count: int) -> bytes:
    np.lib.format.write_array_header_1_0(
        header := BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (count, 3)}
    )
    return header.getvalue()


def measure(scratch: Path) -> dict[str, Any]:
    """Each load has a process of its own. Its time leaves the imports out, and its memory counts them."""
    results: dict[str, Any] = {size: {} for size in _SIZES}
    for size, count in _SIZES.items():
        for name, content in _files(count).items():
            with (path := scratch / name).open("wb") as file:
                file.writelines(content())
            loaded = json.loads(subprocess.check_output([sys.executable, "-c", _LOAD, path]))
            results[size][name] = {"file_mb": path.stat().st_size / 1e6} | loaded
            path.unlink()
    return results
