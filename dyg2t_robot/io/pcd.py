"""Reads the Point Cloud Library's PCD, in its three encodings."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import UInt8

from dyg2t_robot.io.geometry import Geometry
from dyg2t_robot.io.limits import MAX_BYTES, check_row_count
from dyg2t_robot.io.records import Rows, find_xyz_fields, read_binary_records, read_header, read_text_records
from hardware.jit import compile_kernel

Bytes = UInt8[np.ndarray, " bytes"]


def read_pcd(path: Path) -> Geometry:
    with path.open("rb") as file:
        header = {key: values for key, *values in read_header(file, "DATA")}
        if missing := [key for key in ("FIELDS", "SIZE", "TYPE", "WIDTH", "DATA") if not header.get(key)]:
            raise ValueError(f"its header has no {missing[0]}")
        point_count = check_row_count(int(header["WIDTH"][0]) * int(header.get("HEIGHT", ["1"])[0]))
        point_count = check_row_count(int(header.get("POINTS", [str(point_count)])[0]))
        columns = find_xyz_fields(header["FIELDS"])
        repeats = [int(value) for value in header.get("COUNT", ["1"] * len(header["FIELDS"]))]
        if {len(header[key]) for key in ("FIELDS", "SIZE", "TYPE")} != {len(repeats)}:
            raise ValueError("its FIELDS, SIZE, TYPE and COUNT differ in length")
        dtypes = [
            np.dtype((f"<{kind.lower()}{size}", () if repeat == 1 else (repeat,)))
            for kind, size, repeat in zip(header["TYPE"], header["SIZE"], repeats, strict=True)
        ]
        match header["DATA"][0].lower():
            case "ascii":
                return Geometry(
                    read_text_records(file, point_count, [sum(repeats[:column]) for column in columns])
                )
            case "binary":
                return Geometry(read_binary_records(file, point_count, dtypes, columns))
            case "binary_compressed":
                return Geometry(_read_compressed_records(file, point_count, dtypes, columns))
    raise ValueError(f"its DATA is {header['DATA'][0][:40]}, not ascii, binary or binary_compressed")


def _read_compressed_records(
    file: BinaryIO, point_count: int, dtypes: list[np.dtype], columns: list[int]
) -> Rows:
    """The decompressed data is in column-major order."""
    packed_bytes, size = (int.from_bytes(file.read(4), "little") for _ in range(2))
    offsets = point_count * np.cumsum([0] + [dtype.itemsize for dtype in dtypes])
    if size > MAX_BYTES:
        raise ValueError(f"it unpacks to {size / 1e6:.0f} MB; the limit is {MAX_BYTES / 1e6:.0f} MB")
    packed, data = np.frombuffer(file.read(min(packed_bytes, MAX_BYTES)), np.uint8), np.empty(size, np.uint8)
    if size != offsets[-1]:
        raise ValueError(f"its data has {size:,} bytes, but its header declares {offsets[-1]:,}")
    if _decompress_lzf(packed, data) != size:
        # Some writers store the block uncompressed if LZF would enlarge it, and give equal sizes.
        if not len(packed) == packed_bytes == size:
            raise ValueError("its compressed points are damaged or truncated")
        data = packed
    return np.stack(
        [np.frombuffer(data, dtypes[i], point_count, offsets[i]) for i in columns], 1, dtype=float
    )


@compile_kernel()
def _decompress_lzf(packed: Bytes, out: Bytes) -> int:
    """Return the count of bytes written, or -1 for damaged input. A run is a literal or a back reference."""
    read, written = 0, 0
    while read < len(packed):
        control = int(packed[read])
        is_literal, is_long = control < 32, control >= 224
        operand_bytes = control + 1 if is_literal else 1 + is_long
        if read + operand_bytes >= len(packed):
            return -1
        length = operand_bytes if is_literal else 2 + (control >> 5) + is_long * int(packed[read + 1])
        source = (
            read + 1 if is_literal else written - 1 - (control & 31) * 256 - int(packed[read + operand_bytes])
        )
        if source < 0 or written + length > len(out):
            return -1
        for index in range(length):
            out[written + index] = packed[source + index] if is_literal else out[source + index]
        read, written = read + 1 + operand_bytes, written + length
    return written
