"""Reads OBJ and STL and samples meshes, through trimesh.

Importing trimesh takes 0.3 s, so it is deferred. It gets streams and no resolver, so it opens no other file.
"""

import re
from collections.abc import Iterable, Iterator
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any

import numpy as np

from dyg2t_robot.io.geometry import Geometry
from dyg2t_robot.io.limits import check_row_count, count_occurrences
from hardware.settings import Points
from hardware.triangles import Faces

_SAMPLE_COUNT = 500_000
_BLOCK_FACES = 100_000
_STL_HEADER_BYTES, _STL_FACE_BYTES = 84, 50
_OBJ_STATEMENT = re.compile(r"(?m)^ *([vf] [^\n#]*)")


def read_obj(path: Path) -> Geometry:
    from trimesh.exchange.obj import load_obj

    check_row_count(count_occurrences(path, b"\nv "))
    check_row_count(count_occurrences(path, b"\nf "), "faces")
    loaded = load_obj(StringIO(_normalize_obj(_read_text(path))), skip_materials=True, maintain_order=True)
    return _merge_meshes(loaded)


def _read_text(path: Path) -> str:
    """Spaces delimit the values of both formats, so any comma is a decimal mark."""
    return path.read_text(encoding="utf-8-sig", errors="replace").replace(",", ".")


def _normalize_obj(text: str) -> str:
    """Keep vertices and position indices alone, without the tabs and comments that trimesh misreads."""
    text = "\n".join(_OBJ_STATEMENT.findall(text.replace("\\\n", " ").replace("\t", " ")))
    text = re.sub(r"/\S*", "", text)
    return "\n".join(_resolve_relative_indices(text.split("\n"))) if re.search(r"\nf.*-", text) else text


def _resolve_relative_indices(statements: Iterable[str]) -> Iterator[str]:
    """A negative index counts back from the latest vertex; trimesh would count from the file's last."""
    vertex_count = 0
    for statement in statements:
        if statement.startswith("v"):
            vertex_count += 1
            yield statement
        else:
            indices = [int(word) for word in statement.split()[1:]]
            if min(indices, default=0) < -vertex_count:
                raise ValueError(f"a face names a point that is not among its {vertex_count:,}")
            yield "f " + " ".join(str(index + vertex_count + 1 if index < 0 else index) for index in indices)


def read_stl(path: Path) -> Geometry:
    from trimesh.exchange.stl import load_stl_ascii, load_stl_binary

    with path.open("rb") as file:
        header = file.read(_STL_HEADER_BYTES)
        face_count = int.from_bytes(header[80:], "little")
        # The size decides, since some programs also start a binary file with "solid".
        if path.stat().st_size >= _STL_HEADER_BYTES + face_count * _STL_FACE_BYTES:
            check_row_count(face_count, "triangles")
            return _merge_meshes(load_stl_binary(BytesIO(header + file.read(face_count * _STL_FACE_BYTES))))
    if b"solid" not in header.lower() or b"\0" in header:
        raise ValueError("it is truncated, or not an STL file")
    check_row_count(count_occurrences(path, b"endfacet"), "triangles")
    if "endsolid" not in (text := _read_text(path))[-1000:].lower():
        raise ValueError("it is truncated: it does not end with endsolid")
    return _merge_meshes(load_stl_ascii(StringIO(text)))


def _merge_meshes(loaded: dict[str, Any]) -> Geometry:
    """Join what a trimesh loader returns: one mesh, or several under `geometry`."""
    points, faces, offset = [np.zeros((0, 3))], [np.zeros((0, 3), np.int32)], 0
    for mesh in loaded["geometry"].values() if "geometry" in loaded else [loaded]:
        if mesh["vertices"].shape[1:] != (3,):
            raise ValueError("a vertex has fewer than three coordinates")
        points.append(mesh["vertices"])
        faces.append(triangulate_polygons(mesh.get("faces", [])) + offset)
        offset += len(points[-1])
    return Geometry(np.concatenate(points), np.concatenate(faces))


def triangulate_polygons(polygons: np.ndarray | list[Any]) -> Faces:
    from trimesh.geometry import triangulate_quads

    faces = triangulate_quads(polygons, dtype=np.dtype(np.int32)).reshape(-1, 3)
    check_row_count(len(faces), "triangles")
    return faces


def sample_mesh(points: Points, faces: Faces) -> Points:
    """Sample by area. If the faces omit most of the points, the file is a cloud and those are returned."""
    import trimesh

    if faces.min() < 0 or faces.max() >= len(points):
        raise ValueError(f"a face names a point that is not among its {len(points):,}")
    is_used = np.zeros(len(points), bool)
    is_used[faces] = True
    blocks = np.array_split(faces, -(-len(faces) // _BLOCK_FACES))
    areas = np.concatenate([trimesh.triangles.area(points[block]) for block in blocks])
    areas[~np.isfinite(areas)] = 0
    if not areas.any() or is_used.mean() < 0.5 * np.isfinite(points).all(1).mean():
        return points
    if len(faces) > _SAMPLE_COUNT:
        # trimesh copies every triangle several times, so large meshes are first subsampled by area.
        cumulative = np.cumsum(areas)
        quantiles = (np.arange(_SAMPLE_COUNT) + 0.5) / _SAMPLE_COUNT * cumulative[-1]
        faces, areas = faces[np.searchsorted(cumulative, quantiles)], np.ones(_SAMPLE_COUNT)
    mesh = trimesh.Trimesh(points, faces, process=False)
    return np.asarray(trimesh.sample.sample_surface(mesh, _SAMPLE_COUNT, face_weight=areas, seed=0)[0])
