"""Point files with indices, labels, extra properties and decimal commas."""

import struct

import numpy as np
import pytest

from dyg2t_robot.errors import BadInput
from dyg2t_robot.io.point_clouds import READERS, read_cloud

POINTS = np.array([[(index - 3) / 32, index**2 / 256 - 0.125, 1 / 128] for index in range(8)])
XYZ_PROPERTIES = "".join(f"property float {axis}\n" for axis in "xyz")


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def format_rows(template):
    rows = enumerate(POINTS.tolist())
    return "".join(template.format(x=x, y=y, z=z, i=i, j=3 * i + 5) + "\n" for i, (x, y, z) in rows)


def format_ply_header(encoding, extra=""):
    return f"ply\nformat {encoding} 1.0\nelement vertex {len(POINTS)}\n{XYZ_PROPERTIES}{extra}end_header\n"


@pytest.mark.parametrize(
    ("header", "template"),
    [
        (",0,1,2\n", "{i},{x},{y},{z}"),
        (",0,1,2\n", "{j},{x},{y},{z}"),
        ("0,1,2\n", "{x},{y},{z}"),
        (",Unnamed: 0,0,1,2\n", "{i},{j},{x},{y},{z}"),
        ("", "{i},{x},{y},{z}"),
        ("", "{j} {x} {y} {z}"),
        ("     0   1   2\n", "{i} {x} {y} {z}"),
        ('"V1" "V2" "V3"\n', '"{j}" {x} {y} {z}'),
        ("id,east,north,up\n", "{j},{x},{y},{z}"),
        ("name,x,y,z\n", "node #{i},{x},{y},{z}"),
        ("name,x,y,z\n", "#{i},{x},{y},{z}"),
        ("", "#{i},{x},{y},{z}"),
        ("#,x,y,z\n", "{i},{x},{y},{z}"),
        ("name,x,y,z\n", '"tip, 50% // {i}",{x},{y},{z}'),
        ("", '"tip, {i}",{x},{y},{z}'),
        ("x,y,z,note\n", "{x},{y},{z},#{i} a;b"),
        ("name\tx\ty\tz\n", "node {i}\t{x}\t{y}\t{z}"),
        ("pos_y,pos_x,pos_z\n", "{y},{x},{z}"),
        ("Position.Z (m);Position.X (m);Position.Y (m)\n", "{z};{x};{y}"),
        ("pointY,pointX,pointZ\n", "{y},{x},{z}"),
        ("index,py,px,pz\n", "{i},{y},{x},{z}"),
        ("normal_x,normal_y,normal_z,y,x,z\n", "0,0,1,{y},{x},{z}"),
        ("y [m] x [m] z [m]\n", "{y} {x} {z}"),
        ("# y x z\n", "{y} {x} {z}"),
    ],
)
def test_read_cloud_table_layout_returns_points(save, header, template):
    assert read_cloud(save("points.csv", header + format_rows(template))).tolist() == POINTS.tolist()


def test_read_cloud_labels_with_and_without_marker_keeps_all_rows(save):
    rows = format_rows("p{i},{x},{y},{z}").replace("p0", "#0").replace("p4", "#4")
    assert read_cloud(save("points.csv", f"name,x,y,z\n# a note\n{rows}")).tolist() == POINTS.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y,z\n" + format_rows("{x},{y},{z}") + "0.1,O.2,0\n", "line 10: 'O.2'"),
        ("0.1,O.2,0\n" + format_rows("{x},{y},{z}"), "line 1: 'O.2'"),
        ("x,y,z\n" + format_rows("{x} m,{y},{z}"), "line 2: '-0.09375 m'"),
        (",x,y,z\n" + format_rows("{i},{x},{y},{z}") + "Total,1,2,3\n", "line 10: 'Total'"),
        (format_rows("p,{x},{y},{z}") + "mean,0,0,0\n", "line 9: 'mean'"),
        ("x,y,z\n" + format_rows("{x},{y},{z}") + "\n0.125,-0.4531,0.0625\n", "line 11: it holds the totals"),
        ("name,x,y,z\n" + format_rows("p,{x},{y},{z}") + "tip, 2,0,0,0\n", "line 10: it has 5 cells"),
        ("x,y,z\n" + format_rows("{x},{y},{z}").replace(".", ","), "line 2: .*decimal comma"),
        (format_rows("{i},{x},{y}"), "may be an index or x"),
        ("a_x,a_y,b_x,b_y\n" + format_rows("{x},{y},{y},{x}"), "both a_x and b_x"),
    ],
    ids=lambda value: value[:20],
)
def test_read_cloud_invalid_table_names_cause(save, content, message):
    with pytest.raises(BadInput, match=message):
        read_cloud(save("points.csv", content))


@pytest.mark.parametrize("list_lengths", [[2] * 8, [1, 0, 2, 1, 3, 0, 1, 0], [2] * 7 + [0]])
@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_read_cloud_ply_with_list_and_bool_ignores_them(save, encoding, list_lengths):
    header = format_ply_header(encoding, "property list uchar int views\nproperty bool selected\n")
    rows = [[*point, n, *range(n), 1] for point, n in zip(POINTS.tolist(), list_lengths, strict=True)]
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()
    else:
        order = ">" if "big" in encoding else "<"
        body = b"".join(struct.pack(f"{order}3fB{row[3]}i?", *row) for row in rows)
    assert read_cloud(save("points.ply", header.encode() + body)).tolist() == POINTS.tolist()


def test_read_cloud_ply_with_bool_alone_ignores_it(save):
    header = format_ply_header("binary_little_endian", "property bool selected\n").encode()
    body = b"".join(struct.pack("<3f?", *point, True) for point in POINTS)
    assert read_cloud(save("points.ply", header + body)).tolist() == POINTS.tolist()


@pytest.mark.parametrize(
    ("name", "header", "template", "footer"),
    [
        ("a.ply", format_ply_header("ascii"), "{x} {y} {z}", ""),
        (
            "a.ply",
            format_ply_header("ascii", "element face 1\nproperty list uchar int vertex_indices\n"),
            "{x} {y} {z}",
            "3 0 1 2\n",
        ),
        ("a.pcd", "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 8\nDATA ascii\n", "{x} {y} {z}", ""),
        ("a.obj", "", "v {x} {y} {z}", ""),
        ("a.stl", "solid\n", "vertex {x} {y} {z}", "vertex 0 0 0\nendsolid\n"),
        ("a.xyz", "", "{x} {y} {z}", ""),
        ("a.csv", "", '"{x}","{y}","{z}"', ""),
    ],
    ids=lambda value: value[:5],
)
def test_reader_decimal_commas_returns_points(save, name, header, template, footer):
    path = save(name, header + format_rows(template).replace(".", ",") + footer)
    assert READERS[path.suffix](path).points[:8].tolist() == POINTS.tolist()


def test_read_cloud_pcd_stored_uncompressed_returns_points(save):
    data = POINTS.T.astype("<f4").tobytes()
    header = b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 8\nDATA binary_compressed\n"
    content = header + struct.pack("<II", len(data), len(data)) + data
    assert read_cloud(save("raw.pcd", content)).tolist() == POINTS.tolist()
    with pytest.raises(BadInput, match="truncated"):
        read_cloud(save("raw.pcd", content[:-4]))


def test_read_obj_relative_indices_refer_to_preceding_vertices(save):
    block = "usemtl m{z}\nv 0 0 {z}\nv\t1 0 {z} # note\n  v 0 1 {z}\nf -3 -2 -1\n"
    geometry = READERS[".obj"](save("parts.obj", block.format(z=0) + block.format(z=1)))
    assert geometry.points[geometry.faces][..., 2].tolist() == [[0, 0, 0], [1, 1, 1]]
