"""Reads and writes PLY. trimesh parses meshes and list properties; plain point records are streamed."""

from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dyg2t_robot.io.geometry import Geometry
from dyg2t_robot.io.limits import check_complete
from dyg2t_robot.io.meshes import triangulate_polygons
from dyg2t_robot.io.ply_header import Element, read_ply_header
from dyg2t_robot.io.records import find_xyz_fields, read_binary_records, read_text_lines, read_text_records
from hardware.settings import Points

_VERTEX_FIELDS = ("x", "y", "z", "opacity")
_FACE_FIELDS = ("vertex_indices", "vertex_index")


def encode_ply(points_m: Points) -> bytes:
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points_m)}\n{properties}end_header\n"
    return header.encode() + np.asarray(points_m, "<f4").tobytes()


def read_ply(path: Path) -> Geometry:
    with path.open("rb") as file:
        encoding, elements = read_ply_header(file)
        if (vertices := next((element for element in elements if element.name == "vertex"), None)) is None:
            return Geometry(np.zeros((0, 3)))
        names = [item.name for item in vertices.properties]
        columns = find_xyz_fields(names)
        if {"opacity", "scale_0"} <= set(names):
            columns.append(names.index("opacity"))
        if len(elements) > 1 or vertices.has_lists:
            return _read_with_trimesh(file, encoding, elements, columns)
        # trimesh would hold every property in memory, and parses text one line at a time.
        if encoding == "ascii":
            rows = read_text_records(file, vertices.row_count, columns)
        else:
            dtypes = [item.dtype for item in vertices.properties]
            rows = read_binary_records(file, vertices.row_count, dtypes, columns)
    return Geometry(rows[:, :3], opacity_logits=rows[:, 3] if len(columns) > 3 else None)


def _read_with_trimesh(
    file: BinaryIO, encoding: str, elements: list[Element], columns: list[int]
) -> Geometry:
    from trimesh.exchange.ply import load_ply  # Importing takes 0.3 s, which point clouds avoid.

    if encoding == "ascii":
        body = b"".join(_read_text_element(file, element) for element in elements)
    elif (size_bytes := _measure_uniform_rows(body := file.read(), elements)) is not None:
        body = body[:size_bytes]
    else:
        # trimesh supports lists of varying length, such as mixed triangles and quads, only in ASCII.
        encoding, body = "ascii", "\n".join(_format_rows(body, elements)).encode()
    stream = BytesIO(_format_header(encoding, elements, columns) + body)
    del body
    loaded = load_ply(stream, skip_materials=True)
    raw = loaded["metadata"]["_ply_raw"]
    geometry = Geometry(np.asarray(loaded["vertices"], float))
    if len(columns) > 3:
        geometry = replace(geometry, opacity_logits=np.ravel(raw["vertex"]["data"]["opacity"]))
    if "polygon" in raw:
        polygons = raw["polygon"]["data"]["indices"]
        polygons = polygons["f1"] if polygons.dtype.names else polygons  # Binary lists include their length.
        if polygons.dtype != object:
            polygons = polygons.reshape(raw["polygon"]["length"], -1)
        geometry = replace(geometry, faces=triangulate_polygons(polygons))
    return geometry


def _format_header(encoding: str, elements: list[Element], columns: list[int]) -> bytes:
    """Rename all but the positions, so that trimesh parses the rest without interpreting it."""
    lines = ["ply", f"format {encoding} 1.0"]
    for element_index, element in enumerate(elements):
        element_name, names = f"unused_{element_index}", {}
        face_fields = [i for i, item in enumerate(element.properties) if item.name in _FACE_FIELDS]
        if element.name == "vertex":
            element_name, names = "vertex", dict(zip(columns, _VERTEX_FIELDS, strict=False))
        elif element.name == "face" and face_fields:
            element_name, names = "polygon", {face_fields[0]: "indices"}
        lines.append(f"element {element_name} {element.row_count}")
        for index, item in enumerate(element.properties):
            prefix = "" if item.length_dtype is None else f"list {item.length_dtype.name} "
            lines.append(f"property {prefix}{item.dtype.name} {names.get(index, f'unused_{index}')}")
    return "\n".join([*lines, "end_header\n"]).encode()


def _read_text_element(file: BinaryIO, element: Element) -> bytes:
    lines = list(read_text_lines(file, element.row_count))
    check_complete(len(lines), element.row_count, element.row_name)
    return b"".join(lines)


def _read_row(body: bytes, offset: int, element: Element) -> list[np.ndarray]:
    """Return the fields of one binary row. A list gives two: its length and its items."""
    fields: list[np.ndarray] = []

    def read_field(dtype: np.dtype, count: int) -> np.ndarray:
        nonlocal offset
        if not 0 <= count * dtype.itemsize <= len(body) - offset:
            raise ValueError(f"it is truncated within its {element.row_name}")
        fields.append(np.frombuffer(body, dtype, count, offset))
        offset += fields[-1].nbytes
        return fields[-1]

    for item in element.properties:
        read_field(item.dtype, 1 if item.length_dtype is None else int(read_field(item.length_dtype, 1)[0]))
    return fields


def _measure_uniform_rows(body: bytes, elements: list[Element]) -> int | None:
    """Return the size of the binary data in bytes, or None if the length of a list varies between rows."""
    offset = 0
    for element in elements:
        fields = _read_row(body, offset, element)
        row_dtype = np.dtype([(str(index), value.dtype, value.shape) for index, value in enumerate(fields)])
        row_count = min(element.row_count, (len(body) - offset) // row_dtype.itemsize)
        rows, index = np.frombuffer(body, row_dtype, row_count, offset), 0
        for item in element.properties:
            if item.length_dtype is not None and (rows[str(index)] != fields[index]).any():
                return None
            index += 1 if item.length_dtype is None else 2
        if element.has_lists and row_count == element.row_count - 1:
            return None  # The last row may be shorter than the others.
        check_complete(row_count, element.row_count, element.row_name)
        offset += rows.nbytes
    return offset


def _format_rows(body: bytes, elements: list[Element]) -> Iterator[str]:
    offset = 0
    for element in elements:
        for _ in range(element.row_count):
            fields = _read_row(body, offset, element)
            offset += sum(values.nbytes for values in fields)
            yield " ".join(str(value) for values in fields for value in values.tolist())
