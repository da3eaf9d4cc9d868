"""Targets as other programs save them. The writers here share nothing with the readers."""

import io
import struct
from contextlib import suppress

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.cloud_files import read_shape
from dyg2t_robot.io import limits, records
from dyg2t_robot.io.point_clouds import READERS, read_cloud
from dyg2t_robot.perception.clouds import chamfer_m

POINTS = np.random.default_rng(0).uniform(-1, 1, (12, 3)).astype(np.float32).astype(float)
CODES = {"float": "f", "float32": "f", "double": "d", "uchar": "B", "short": "h", "int": "i", "uint": "I"}
ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
ENCODINGS = ["ascii", *ORDERS]
clouds = arrays(float, st.tuples(st.integers(5, 30), st.just(3)), elements=st.floats(-1e3, 1e3, width=32))
polygons = st.lists(st.lists(st.integers(0, 4), max_size=6), max_size=8)


def ply(points, encoding="ascii", kind="float", before=(), after=(), faces=None, count="uchar", newline="\n"):
    """`before` and `after` are the type and name of properties around x, y and z. Each holds a 7."""
    properties = [*before, (kind, "x"), (kind, "y"), (kind, "z"), *after]
    head = ["ply", f"format {encoding} 1.0", "comment café", f"element vertex {len(points)}"]
    head += [f"property {each} {name}" for each, name in properties]
    codes = "".join(CODES[each] for each, _ in properties)
    rows = [(codes, [7] * len(before) + point + [7] * len(after)) for point in points.tolist()]
    if faces is not None:
        head += [f"element face {len(faces)}", "property uchar flags"]
        head += [f"property list {count} int vertex_indices", "property list uchar float texcoord"]
        rows += [(f"B{CODES[count]}{len(f)}iB2f", [1, len(f), *f, 2, 0.5, 0.25]) for f in faces]
    header = newline.join([*head, "end_header", ""]).encode()
    if encoding == "ascii":
        return header + "".join(" ".join(map(repr, row)) + newline for _, row in rows).encode()
    return header + b"".join(struct.pack(ORDERS[encoding] + codes, *row) for codes, row in rows)


def lzf(data):
    """A greedy compressor, with both lengths of back reference."""
    out, at = bytearray(), 0
    while at < len(data):
        source = data.rfind(data[at : at + 3], max(0, at - 8192), at + 2) if at + 3 <= len(data) else -1
        if source < 0:
            out += bytes([len(run := data[at : at + 2]) - 1]) + run
            at += len(run)
            continue
        length, back = 3, at - source - 1
        while length < 264 and at + length < len(data) and data[source + length] == data[at + length]:
            length += 1
        out += bytes([min(length - 2, 7) << 5 | back >> 8, *[length - 9] * (length > 8), back & 255])
        at += length
    return bytes(out)


def pcd(points, encoding="ascii", size=4, padding=3):
    head = "# .PCD v0.7\nVERSION 0.7\nFIELDS _ x y z rgb\n"
    head += f"SIZE 1 {size} {size} {size} 4\nTYPE U F F F U\nCOUNT {padding} 1 1 1 1\n"
    head += f"WIDTH 1\nHEIGHT {len(points)}\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}\nDATA {encoding}\n"
    fields = [
        np.ones((len(points), padding), "u1"),
        *points.T.astype(f"<f{size}"),
        np.ones(len(points), "<u4"),
    ]
    if encoding == "ascii":
        return (head + "".join(f"{'1 ' * padding}{x} {y} {z} 1\n" for x, y, z in points)).encode()
    if encoding == "binary":
        return head.encode() + b"".join(f[row].tobytes() for row in range(len(points)) for f in fields)
    packed = lzf(plain := b"".join(field.tobytes() for field in fields))
    return head.encode() + struct.pack("<II", len(packed), len(plain)) + packed


def text(points, line="{} {} {}\n", head=""):
    return (head + "".join(line.format(*point) for point in points.tolist())).encode()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def stl(triangles, binary):
    if binary:
        rows = b"".join(struct.pack("<12fH", 0, 0, 1, *corners.ravel(), 0) for corners in triangles)
        return b"solid, though binary".ljust(80) + struct.pack("<I", len(triangles)) + rows
    facet = (
        " FACET NORMAL 0 0 1\r\n  OUTER LOOP\r\n" + 3 * "\tVERTEX {} {} {}\r\n" + "  ENDLOOP\r\n ENDFACET\r\n"
    )
    return text(triangles.reshape(-1, 9), facet, "SOLID vertex\r\n") + b"ENDSOLID"


def with_gaps(points):
    return np.insert(points, [0, 3], np.nan, axis=0)


COLOURS = [("uchar", name) for name in ("red", "green", "blue")]
NORMALS = [("float", name) for name in ("nx", "ny", "nz")]
SPLAT = [("float", name) for name in ("f_dc_0", "opacity", "scale_0", "rot_0")]
FORMS = {
    "ascii.ply": ply,
    "crlf.Ply": lambda p: ply(p, newline="\r\n", after=COLOURS + NORMALS),
    "open3d.ply": lambda p: ply(p, "binary_little_endian", "double", after=NORMALS + COLOURS),
    "big.PLY": lambda p: ply(with_gaps(p), "binary_big_endian", "float32", before=COLOURS),
    "no faces.ply": lambda p: ply(with_gaps(p), faces=[]),
    "one face.ply": lambda p: ply(p, faces=[[0, 1, 2]]),
    "gaussians.ply": lambda p: ply(p, "binary_little_endian", after=NORMALS + SPLAT),
    "no extension": ply,
    "ascii.pcd": lambda p: pcd(with_gaps(p)).replace(b"\n", b"\r\n"),
    "binary.PCD": lambda p: pcd(with_gaps(p), "binary"),
    "compressed.pcd": lambda p: pcd(with_gaps(p), "binary_compressed", 8),
    "blanks.XYZ": lambda p: text(with_gaps(p), "  {}   {} {} \r\n"),
    "old mac.xyz": lambda p: text(p, "{} {} {}\r", f"{len(p)} 3\r"),
    "tabs.xyz": lambda p: text(p, "{}\t{}\t{}\t255\t0\t0\n\n", "X\tY\tZ\tR\tG\tB\n"),
    "padded tabs.txt": lambda p: text(p, "\t{}\t\t{}\t{}\n"),
    "commas.xyz": lambda p: text(p, "{}, {}, {}, # a note\n  # another\n", "\ufeff# made by me, in 2026\n"),
    "excel.csv": lambda p: text(p, "{};{};{}\r\n", "\ufeffx (m);y (m);z (m)\r\n").replace(b".", b","),
    "pandas.csv": lambda p: text(with_gaps(p), "4,{},{},{}\n", ",x,y,z\n").replace(b"nan", b""),
    "units.csv": lambda p: text(p, "{},{},{}\n", "Scan of 5 May\nx,y,z\nm,m,m\n,,\n"),
    "quoted.csv": lambda p: text(p, '"p","{2}","{1}","{0}"\n', '"name","z_m","y_m","x_m"\n'),
    "cloudcompare.asc": lambda p: text(p, "{} {} {} 9\n", f"//X Y Z Intensity\n{len(p)}\n"),
    "rows.NPY": lambda p: npy(with_gaps(p).astype(">f4")),
    "columns.npy": lambda p: npy(p.T),
    "image.npy": lambda p: npy(np.hstack([p, p]).reshape(2, -1, 6)),
    "fields.npy": lambda p: npy(np.rec.fromarrays([p[:, 0], *p.T], names="t,x,y,z")),
    "points.OBJ": lambda p: text(p, "v {} {} {} 1 0 0\r\nvn 0 0 1\r\n", "# é\r\nmtllib absent.mtl\r\n"),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mes cibles à façon")

    def save(name, content):
        (folder / name).write_bytes(content)
        return folder / name

    return save


def parsed(path):
    return READERS[path.suffix](path)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_points(saved, name):
    assert read_cloud(saved(name, FORMS[name](POINTS))).tolist() == POINTS.tolist()


@pytest.mark.parametrize("name", FORMS)
def test_a_file_of_many_blocks_is_read_whole(saved, name, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_BYTES", 250)
    assert read_cloud(saved(name, FORMS[name](POINTS))).tolist() == POINTS.tolist()


def test_two_columns_lie_on_the_table(saved):
    for path in (saved("flat.csv", text(POINTS, "{},{}\n")), saved("flat.npy", npy(POINTS[:, :2]))):
        assert read_cloud(path).tolist() == (POINTS * [1, 1, 0]).tolist()


@given(clouds, st.sampled_from([name for name in FORMS if not name.lower().endswith(("ply", "pcd"))]))
def test_any_table_comes_back(saved, points, name):
    points = np.vstack([points, points])
    assert read_cloud(saved(name, FORMS[name](points))).tolist() == points.tolist()


def triangles_of(faces):
    """The fan triangles, in an order that ignores the order of the faces and each one's first vertex."""
    triangles = [[face[0], face[i], face[i + 1]] for face in faces for i in range(1, len(face) - 1)]
    return sorted(min(corners[i:] + corners[:i] for i in range(3)) for corners in triangles)


@given(
    clouds,
    polygons,
    st.sampled_from(ENCODINGS),
    st.sampled_from(["uchar", "short", "uint"]),
    st.lists(st.tuples(st.sampled_from(list(CODES)), st.just("extra")), max_size=3),
)
def test_any_ply_comes_back(saved, points, faces, encoding, count, extras):
    found = parsed(saved("any.ply", ply(points, encoding, "double", extras, extras, faces, count)))
    assert (found.points.tolist(), triangles_of(found.faces.tolist())) == (
        points.tolist(),
        triangles_of(faces),
    )


@given(
    clouds,
    st.sampled_from(["ascii", "binary", "binary_compressed"]),
    st.sampled_from([4, 8]),
    st.integers(1, 30),
)
def test_any_pcd_comes_back(saved, points, encoding, size, padding):
    assert read_cloud(saved("any.pcd", pcd(points, encoding, size, padding))).tolist() == points.tolist()


@given(clouds, polygons, st.sampled_from(["{}", "{}/1", "{}//2", "{}/3/1"]), st.booleans())
def test_any_obj_comes_back(saved, points, faces, corner, backward):
    first = -len(points) if backward else 1
    lines = "".join(f"f {' '.join(corner.format(first + i) for i in face)}\n" for face in faces)
    found = parsed(saved("any.obj", text(points, "v {} {} {}\n") + f"{lines}v 1 2 3".encode()))
    assert (found.points[:-1].tolist(), triangles_of(found.faces.tolist())) == (
        points.tolist(),
        triangles_of(faces),
    )


@given(clouds, st.booleans())
def test_any_stl_comes_back(saved, points, binary):
    triangles = np.stack([points, points[::-1], -points], 1)
    found = parsed(saved("any.stl", stl(triangles, binary)))
    assert found.points[found.faces].tolist() == triangles.tolist()


MESHES = {
    **{f"{each}.ply": ply(POINTS[:4], each, faces=[[0, 1, 2, 3], [0, 1, 3]]) for each in ENCODINGS},
    "binary.stl": stl(POINTS.reshape(-1, 3, 3), True),
    "text.stl": stl(POINTS.reshape(-1, 3, 3), False),
    "mesh.obj": text(POINTS[:4], "v {} {} {}\n") + b"f 1/1 2/2 3/3\nf -1 -2 -3 -4\n",
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", [*MESHES, "ascii.pcd", "compressed.pcd", "pandas.csv", "rows.NPY"])
@given(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=8) | st.sampled_from([b"-", b"9" * 12, b"\n"]))
def test_a_damaged_file_is_refused_or_gives_finite_points(saved, name, where, lost, added):
    whole = MESHES.get(name) or FORMS[name](POINTS)
    at = int(where * len(whole))
    with suppress(BadInput):
        points = read_cloud(saved(name, whole[:at] + added + whole[at + lost :]))
        assert points.shape[1] == 3
        assert np.isfinite(points).all()


@pytest.mark.parametrize("kind", ["ply", "obj", "stl", "stl_ascii"])
def test_a_mesh_is_sampled_by_area(saved, kind):
    box = trimesh.creation.box([0.4, 0.01, 0.01])
    for _ in range(4):  # Most vertices crowd at one end.
        box = box.subdivide(np.flatnonzero(box.triangles_center[:, 0] > 0.199))
    content = box.export(file_type=kind)
    points = read_cloud(saved(f"box.{kind[:3]}", content.encode() if isinstance(content, str) else content))
    shares = np.histogram(points[:, 0], 10)[0] / len(points)
    assert shares == pytest.approx(np.array([17, *[16] * 8, 17]) / 162, abs=0.002)


def test_faces_on_a_nan_row_are_left_out(saved):
    corners = np.array([[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0], [np.nan] * 3])
    points = read_cloud(saved("quad.ply", ply(corners, faces=[[0, 1, 4], [0, 1, 2, 3]])))
    assert points.mean(0) == pytest.approx([1, 0.5, 0], abs=0.001)


def test_faint_gaussians_are_no_part_of_a_shape(saved, settings, arc):
    rope, haze = arc().surface(500), arc(centre_m=(0, 0.02)).surface(500)
    content = ply(np.vstack([rope, haze]), after=SPLAT).splitlines()
    content[-500:] = [line.removesuffix(b"7 7 7") + b"-5 7 7" for line in content[-500:]]
    assert chamfer_m(read_shape(saved("haze.ply", b"\n".join(content)), settings.rig.workspace), rope) < 0.001


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.stl", b"", "is empty"),
        ("picture.png", b"\x89PNG\r\n", "no PLY file; name other formats .pcd"),
        ("short.ply", ply(POINTS, "binary_big_endian")[:-13], "truncated: it holds 10 of its 12"),
        ("short text.ply", ply(POINTS).rsplit(b"\n", 3)[0], "truncated: it holds 10 of its 12"),
        ("short faces.ply", MESHES["binary_big_endian.ply"][:-3], "truncated"),
        ("short.pcd", pcd(POINTS, "binary_compressed")[:-3], "truncated"),
        ("short.stl", stl(POINTS.reshape(-1, 3, 3), True)[:-9], "truncated"),
        ("headless.pcd", b"1 2 3\n", "no DATA line"),
        ("uv.ply", ply(POINTS).replace(b"float z", b"float w"), "no x, y and z, only: x y w"),
        ("astray.ply", ply(POINTS, faces=[[0, 1, 12]]), "not among its 12"),
        ("prose.xyz", b"Dear reader,\nhello\n", "no rows of numbers"),
        ("torn.xyz", text(POINTS) + b"1 two 3\n", "'two'"),
        ("first.csv", text(POINTS, "{},{},{}\n", "x,y,z\nabout 1,2,3\n"), "'about 1'"),
        ("list.npy", npy(np.zeros(30)), r"shape \(30,\)"),
        ("pickle.npy", npy(np.array([{}] * 9)), "Python objects"),
        ("many.ply", ply(POINTS).replace(b"vertex 12", b"vertex 10000001"), "limit is 10,000,000"),
        ("many.pcd", pcd(POINTS).replace(b"POINTS 12", b"POINTS 10000001"), "limit is 10,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value[-4:] else "",
)
def test_a_bad_file_is_refused_with_its_cause(saved, name, content, cause):
    with pytest.raises(BadInput, match=cause):
        read_cloud(saved(name, content))


@pytest.mark.parametrize("name", ["tabs.xyz", "points.OBJ", "rows.NPY", "fields.npy"])
def test_the_limit_holds_where_no_header_gives_a_count(saved, name, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 8)
    with pytest.raises(BadInput, match="limit is 8"):
        read_cloud(saved(name, FORMS[name](POINTS)))


def test_what_is_no_file_or_too_large_is_refused_unread(tmp_path):
    with (tmp_path / "huge.ply").open("wb") as file:
        file.truncate(2_100_000_000)
    for name, cause in {
        "huge.ply": "limit is 2000 MB",
        "absent.ply": "does not exist",
        "": "a directory",
    }.items():
        with pytest.raises(BadInput, match=cause):
            read_cloud(tmp_path / name)


def test_files_from_other_programs(public_data):
    folder = public_data / "goal-files"
    points = read_cloud(folder / "points_bin.ply")
    assert (len(points), points[0].tolist()) == (5, pytest.approx([-0.06325, 0.0359793, 0.0420873]))
    with pytest.raises(BadInput, match="empty"):
        read_cloud(folder / "ply_empty_bin.ply")
    listed = read_cloud(folder / "ascii.pcd")
    assert (len(listed), listed[0].tolist()) == (213, [0.93773, 0.33763, 0])
    for name in ("binary.pcd", "binary_compressed.pcd"):
        assert read_cloud(folder / name) == pytest.approx(listed, abs=1e-6)
    for name in ("cube_blender_uv.ply", "cube_blender_uv_meshlab.ply"):
        assert np.abs(cube := read_cloud(folder / name)).max(1) == pytest.approx(0.5)
        assert cube.mean(0) == pytest.approx([0, 0, 0], abs=0.002)
    monkey = trimesh.load(folder / "suzanne.ply", process=False)
    assert read_cloud(folder / "suzanne.ply").mean(0) == pytest.approx(monkey.centroid, abs=0.005)
