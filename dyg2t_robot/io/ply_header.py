"""Parses and validates a PLY header, so that the limits apply before any data is read."""

from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import numpy as np

from dyg2t_robot.io.limits import check_row_count
from dyg2t_robot.io.records import read_header

_ENCODINGS = ("ascii", "binary_little_endian", "binary_big_endian")
# PLY's other type names, such as float32, are also NumPy's.
_TYPE_CODES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPE_CODES |= {"float": "f4", "double": "f8", "bool": "u1"}


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None = None  # None unless the property is a list


@dataclass(frozen=True)
class Element:
    name: str
    row_count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def row_name(self) -> str:
        return "points" if self.name == "vertex" else f"{self.name} rows"

    @property
    def has_lists(self) -> bool:
        return any(item.length_dtype is not None for item in self.properties)


def read_ply_header(file: BinaryIO) -> tuple[str, list[Element]]:
    """Return the encoding and the non-empty elements, up to the last that holds vertices or faces."""
    if b"ply" not in file.readline(8).lower():
        raise ValueError("it is no PLY file; name other formats .pcd, .xyz, .csv, .npy, .obj or .stl")
    encoding, elements = "", list[Element]()
    for words in read_header(file, "end_header"):
        match words:
            case ["format", name, *_] if name in _ENCODINGS:
                encoding = name
            case ["element", name, count] if encoding:
                elements.append(element := Element(name, int(count)))
                check_row_count(element.row_count, element.row_name)
            case ["property", "list", length_type, item_type, name] if elements:
                dtypes = _parse_type(item_type, encoding), _parse_type(length_type, encoding)
                elements[-1].properties.append(Property(name, *dtypes))
            case ["property", item_type, name] if elements:
                elements[-1].properties.append(Property(name, _parse_type(item_type, encoding)))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has the line {' '.join(words)[:100]!r}")
    elements = [element for element in elements if element.row_count and element.properties]
    while elements and elements[-1].name not in ("vertex", "face"):
        elements.pop()
    return encoding, elements


def _parse_type(name: str, encoding: str) -> np.dtype:
    if (dtype := np.dtype(_TYPE_CODES.get(name, name))).kind not in "iuf":
        raise ValueError(f"{name} is not a numeric type")
    return dtype.newbyteorder(">" if encoding == "binary_big_endian" else "<")
