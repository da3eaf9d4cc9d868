"""`goal`: named shapes, moves, folds and sketches."""

from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageDraw

from dyg2t_robot.config import load_settings
from dyg2t_robot.errors import BadInput
from dyg2t_robot.goal import goal
from dyg2t_robot.goals import canvas
from dyg2t_robot.goals.canvas import Canvas
from dyg2t_robot.goals.figures import STROKES, laid_along, middle
from dyg2t_robot.goals.targets import goal_for
from dyg2t_robot.goals.wishes import Wish
from dyg2t_robot.io.point_clouds import read_cloud
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.reports.overhead import Overhead
from dyg2t_robot.tracking.body import Body, Form
from dyg2t_robot.tracking.forms import find_body
from hardware.settings import Box
from hardware.triangles import refine

settings_of = cache(load_settings)
SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)])
TURN = np.array([[np.cos(0.2), np.sin(0.2)], [-np.sin(0.2), np.cos(0.2)]])


def made(object, present, shape=None, fold=None, sketch=None, move_mm=(0, 0), turn_deg=0):
    wish = Wish(settings_of(object), shape, fold, sketch, move_mm, turn_deg)
    wish.require_room(points := wish.target(present, present.surface(5000))[0])
    return points


def in_plan(points):
    return np.array([points.min(0), points.max(0)])[:, :2]


@pytest.fixture(scope="module")
def cloth():
    """A square of 30 cm, a little turned."""
    sites, faces = refine(np.array([[0, 1, 2], [0, 2, 3]]), 14)
    rest_m = np.column_stack([sites.at(0.15 * SQUARE[:4] @ TURN), np.full(len(sites.corners), 0.001)])
    return Body(Form(rest_m, faces, 0.001), rest_m)


@pytest.fixture(scope="module")
def sketch(tmp_path_factory, settings, arc):
    """Draws lines, given in metres, on the picture of a rope on a mottled table, and saves that."""
    folder, area = tmp_path_factory.mktemp("mes dessins"), Canvas(settings.rig.workspace)
    photo = np.random.default_rng(0).integers(90, 160, (*area.size[::-1], 3), np.uint8)
    blank = Overhead(area, photo, arc(1.0).surface(5000), np.zeros((0, 2, 3))).to_draw_on("Draw.")

    def draw(*lines, name="sketch.bmp", pen="red", width=4, paper=None, then=lambda image: image, **options):
        image = Image.fromarray(blank) if paper is None else Image.new("RGBA", area.size, paper)
        for line in lines:
            ImageDraw.Draw(image).line(area.pixels(np.array(line)).ravel().tolist(), pen, width, "curve")
        then(image).save(folder / name, **options)
        return folder / name

    return draw


@pytest.mark.parametrize("name", STROKES)
def test_a_named_shape_has_the_ropes_length_and_shows_plan_its_order(arc, name):
    wanted = laid_along(STROKES[name], arc(), name)
    assert wanted.length_m == pytest.approx(arc().length_m, abs=0.002)
    turns_rad = np.diff(np.unwrap(np.arctan2(*np.diff(wanted.nodes_m[:, :2], axis=0).T)))
    assert np.abs(turns_rad).max() < wanted.length_m / len(wanted.nodes_m) / (1.5 * wanted.radius_m)
    found = goal_for(wanted.surface(5000), arc())
    assert (len(found.ways), found.misplacement_m(wanted) < 0.004) == (2, True)
    assert middle(made("rope", arc(), name.swapcase()))[:2] == pytest.approx([0, 0], abs=0.01)


def test_a_letter_stands_upright_and_is_sized_to_the_rope(arc):
    short, long = (made("rope", arc(length_m=length_m), "L") for length_m in (0.3, 0.6))
    assert np.ptp(in_plan(long), axis=0) == pytest.approx([0.25, 0.37], abs=0.01)
    assert np.ptp(in_plan(short), axis=0) == pytest.approx([0.13, 0.19], abs=0.01)
    assert (np.median(long, axis=0)[:2] < -0.04).all()


def test_the_present_shape_turns_anticlockwise_and_then_moves(arc):
    seen = (rope := arc(3.0, centre_m=(0.1, 0))).surface(5000) - middle(rope.surface(5000))
    wanted = seen[:, [1, 0, 2]] * [-1, 1, 1] + middle(rope.surface(5000)) + [-0.05, 0.02, 0]
    assert made("rope", rope, move_mm=(-50, 20), turn_deg=90) == pytest.approx(wanted)


def test_a_target_off_the_table_gets_a_move_that_fits(arc):
    with pytest.raises(BadInput, match=r"outside the workspace.*fits with --move-mm (\d+) 0") as refusal:
        made("rope", arc(), move_mm=(400, 0))
    x_mm = float(str(refusal.value).split()[-2])
    assert made("rope", arc(), move_mm=(x_mm, 0))[:, 0].max() == pytest.approx(0.295, abs=0.001)


@pytest.mark.parametrize(
    ("fold", "centre_m"), [("left", (0.075, 0)), ("Top", (0, -0.075)), ("bottom-right", (-0.05, 0.05))]
)
def test_a_fold_lays_that_side_on_the_opposite_one(cloth, fold, centre_m):
    assert made("cloth", cloth, fold=fold).mean(0) == pytest.approx([*centre_m @ TURN, 0.002], abs=0.001)


def test_a_cloths_named_shape_is_square_to_the_workspace(cloth):
    wanted = np.array([[-0.15, -0.075], [0.15, 0.075]])
    assert in_plan(made("cloth", cloth, "rectangle")) == pytest.approx(wanted, abs=0.002)


def padded(image):
    (screen := Image.new("RGB", (1400, 1000), "grey")).paste(image, (200, 30))
    return screen


PAINTED = {
    "JPEG, white pen": {"name": "a.JPG", "pen": "white", "quality": 50},
    "grey pen, stretched": {"pen": (195, 195, 195), "then": lambda image: image.resize((640, 400))},
    "pencil, enlarged": {"pen": "black", "width": 1, "then": lambda image: image.resize((1500, 1190))},
    "brush, palette": {"name": "a.gif", "pen": "yellow", "width": 16},
    "opaque alpha": {"name": "a.tiff", "pen": "green", "then": lambda image: image.convert("RGBA")},
    "layer alone": {"name": "a.png", "pen": "black", "paper": (0, 0, 0, 0)},
    "white paper": {"name": "b.png", "pen": "blue", "paper": "white"},
    "16-bit grey": {"name": "c.png", "then": lambda i: Image.fromarray(np.uint16(i.convert("L")) * 257)},
    "turned screenshot": {"then": lambda image: padded(image).rotate(90, expand=True)},
}


@pytest.mark.parametrize("saved", PAINTED)
def test_a_sketch_is_read_as_paint_programs_save_it(sketch, arc, saved):
    wanted = arc(4.0, centre_m=(-0.1, 0.05))
    drawn = middle(wanted.nodes_m) + 1.2 * (wanted.nodes_m - middle(wanted.nodes_m))
    path = sketch(drawn, [(0.2, -0.2), (0.202, -0.2)], **PAINTED[saved])
    assert chamfer_m(made("rope", arc(), sketch=path), wanted.surface(5000)) < 0.003


def test_a_sketched_loop_becomes_an_open_ring(sketch, arc):
    ring = made("rope", arc(), sketch=sketch(0.1 * STROKES["circle"], [(0, -0.1), (0.02, -0.115)]))
    assert np.linalg.norm(ring[:, :2], axis=1).mean() == pytest.approx(0.074, abs=0.003)
    assert goal_for(ring, arc()).ways


def test_a_cloth_folds_along_a_line_or_into_an_outline(sketch, cloth):
    creased = made("cloth", cloth, sketch=sketch(np.array([(0.05, -0.2), (0.05, 0.2)]) @ TURN)) @ np.pad(
        TURN.T, (0, 1)
    )
    assert in_plan(creased) == pytest.approx(np.array([[-0.15, -0.15], [0.05, 0.15]]), abs=0.004)
    outlined = made("cloth", cloth, sketch=sketch(SQUARE * [0.06, 0.13] + [0.1, 0]))
    assert in_plan(outlined) == pytest.approx(np.array([[0.025, -0.15], [0.175, 0.15]]), abs=0.005)


def test_a_toy_lies_in_its_outline(sketch):
    corners = np.array([(0.1, 0), (-0.1, 0.05), (-0.1, -0.05), (0.1, 0)])
    wedge = np.random.default_rng(0).dirichlet([1, 1, 1], 3000) @ np.insert(corners[:3], 2, 0.04, axis=1)
    toy = find_body(wedge, settings_of("toy").track)
    laid = made("toy", toy, sketch=sketch(1.2 * corners[:, ::-1] * [-1, 1] + [-0.1, 0]))
    assert chamfer_m(laid, toy.surface(5000)[:, [1, 0, 2]] * [-1, 1, 1] + [-0.1, 0, 0]) < 0.008


LINE = [(-0.1, 0), (0.1, 0)]


@pytest.mark.parametrize(
    ("object", "lines", "options", "cause"),
    [
        ("rope", [], {"name": "a.jpg", "quality": 30}, "no drawing"),
        ("rope", [LINE, [(0, -0.1), (0, 0.1)]], {}, "neither crosses nor branches"),
        ("rope", [LINE, [(-0.1, 0.1), (0.1, 0.1)]], {}, "2 separate lines"),
        ("rope", [[(0, 0), (0.4, 0)]], {}, "runs over the workspace's edge"),
        ("rope", [LINE], {"then": lambda image: image.crop((200, 200, 900, 700))}, "lost its corner marks"),
        ("cloth", [[(0.25, -0.1), (0.25, 0.1)]], {}, "does not cross the cloth"),
        ("cloth", [0.06 * STROKES["S"]], {}, "closed outline"),
    ],
)
def test_a_bad_sketch_is_refused_with_its_cause(sketch, arc, cloth, object, lines, options, cause):
    with pytest.raises(BadInput, match=cause):
        made(object, cloth if object == "cloth" else arc(), sketch=sketch(*lines, **options))


def test_a_picture_that_is_foreign_too_large_or_damaged_is_refused(sketch, settings, monkeypatch):
    path, area = sketch(LINE), Canvas(settings.rig.workspace)
    with pytest.raises(BadInput, match="another workspace"):
        Canvas(Box(low=(-0.2, -0.2, 0), high=(0.2, 0.2, 0.1))).ink_m(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(BadInput, match="truncated"):
        area.ink_m(path)
    monkeypatch.setattr(canvas, "MAX_PIXELS", 1000)
    with pytest.raises(BadInput, match="limit is 1,000"):
        area.ink_m(path)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"shape": "T"}, "can take line, arc.*letters branch"),
        ({"shape": "S", "object": "cloth"}, "can take square"),
        ({"shape": "S", "object": "toy"}, "keeps its shape"),
        ({"fold": "left"}, "needs --object cloth"),
        ({"fold": "twice", "object": "cloth"}, "must be one of left"),
        ({"shape": "S", "sketch": "a.png"}, "give one"),
        ({"move_mm": (np.nan, 0)}, "--move-mm"),
        ({"sketch": "absent.png"}, "does not exist"),
        ({"sketch": __file__}, "is no picture"),
        ({"out": None}, "give --out"),
        ({"out": "a.PCD"}, "name it a.ply"),
        ({"out": f"{__file__}/a.ply"}, "not a folder"),
        ({"picture": __file__}, "nothing is overwritten"),
    ],
)
def test_bad_flags_are_refused_before_the_cameras_open(tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("dyg2t_robot.control.opening.open_rig")
    with pytest.raises(BadInput, match=cause):
        goal(**{"out": "a.ply"} | flags)
    assert not list(tmp_path.iterdir())


def test_from_picture_to_target_with_a_rig_file(tmp_path, config, arc):
    rig = config(
        "workspace: {low: [-0.25, -0.2, 0]}\nkeep_out: [{low: [0.2, 0.2, 0], high: [0.3, 0.3, 0.1]}]"
    )
    area, wanted = Canvas(load_settings(rig=rig).rig.workspace), arc(3.0, centre_m=(0, 0.05))
    image = Image.open(path := goal(picture=tmp_path / "top.png", rig=rig))
    ImageDraw.Draw(image).line(area.pixels(wanted.nodes_m).ravel().tolist(), "purple", 3)
    image.save(path)
    (tmp_path / "top.preview.png").write_text("an earlier one")
    target = read_cloud(goal(tmp_path / "top.ply", sketch=path, rig=rig))
    assert chamfer_m(target, wanted.surface(5000)) < 0.003
    assert (tmp_path / "top.preview.png").read_text() == "an earlier one"
    red, green, _ = Image.open(tmp_path / "top.preview-2.png").getpixel(
        tuple(area.pixels(wanted.nodes_m)[22])
    )
    assert green > red + 50
    with pytest.raises(BadInput, match="keep-out box"):
        goal(tmp_path / "far.ply", shape="circle", move_mm=(170, 125), rig=rig)
    assert not list(tmp_path.glob("far*"))
