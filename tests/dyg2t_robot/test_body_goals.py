import numpy as np
import pytest

from dyg2t_robot.config import load_settings
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.control.tasks import goal_vertices, make_target
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.errors import BadInput
from dyg2t_robot.goal import goal
from dyg2t_robot.goals.targets import goal_for
from dyg2t_robot.goals.tidying import tidy
from dyg2t_robot.io.point_clouds import read_cloud, write_cloud
from dyg2t_robot.plan import plan
from hardware.sim.layout import Layout
from hardware.triangles import rim_edges

SEED = 7


@pytest.fixture(scope="module")
def seen():
    """Each object as the cameras find it, and for each of its nodes the nearest true vertex."""
    found = {}
    for name in ("cloth", "toy"):
        settings = load_settings(name).without_gaussians()
        rig, truth = open_cell(settings, np.random.default_rng(SEED))
        with Workcell(rig, settings) as workcell:
            body = workcell.look()
        found[name] = settings, body, truth.vertices()
    return found


def pose_error_m(target, body, vertices, goal_m, symmetries):
    """How far the best way of the goal puts the true vertices from where they should be."""
    nearest = np.linalg.norm(vertices[:, None] - body.nodes_m, axis=-1).argmin(1)
    offsets_m = np.linalg.norm(vertices - body.nodes_m[nearest], axis=1).mean()
    ways_m = np.array([way.nodes_m[nearest] for way in goal_for(target, body).ways])
    return np.linalg.norm(ways_m[:, None] - goal_m[symmetries], axis=-1).mean(-1).min() - offsets_m


@pytest.mark.parametrize(
    ("name", "task"), [("toy", "move"), ("cloth", "move"), ("cloth", "fold"), ("cloth", "diagonal-fold")]
)
def test_a_target_shows_which_part_goes_where_even_from_above(seen, name, task):
    settings, body, vertices = seen[name]
    layout, goal_m, rng = goal_vertices(settings, SEED, task)
    whole = layout.specimen.surface(goal_m, 5000, rng)
    for target in (whole, whole[whole[:, 2] > 0.003]):
        assert pose_error_m(target, body, vertices, goal_m, layout.specimen.symmetries()) < 0.005


def test_a_toys_upper_side_or_a_cloths_bare_outline_stands_for_the_whole(seen):
    toy, cloth = seen["toy"][1], seen["cloth"][1]
    surface_m = toy.surface(5000)
    upper = goal_for(surface_m[surface_m[:, 2] > np.median(surface_m[:, 2])], toy)
    assert upper.distance_m(toy) < seen["toy"][0].plan.tolerance_m
    outline = goal_for(cloth.nodes_m[np.unique(rim_edges(cloth.form.faces))] * [1, 1, 0], cloth)
    assert outline.distance_m(cloth) < seen["cloth"][0].plan.tolerance_m
    assert outline.misplacement_m(cloth) < 0.003


def test_a_cloth_lies_alike_on_a_target_however_unevenly_that_is_sampled(seen):
    cloth = seen["cloth"][1]
    points_m = np.random.default_rng(0).permutation(cloth.surface(30_000))
    uneven_m = np.vstack([points_m[:2000], points_m[points_m[:, 0] > points_m[:, 0].mean()]])
    assert goal_for(tidy(uneven_m, 1.0), cloth).misplacement_m(cloth) < 0.001


def test_a_strip_longer_than_the_cloths_diagonal_is_refused(seen):
    strip_m = np.random.default_rng(0).uniform(0, [0.5, 0.12, 0.002], (5000, 3))
    with pytest.raises(BadInput, match="no shape that this object"):
        goal_for(strip_m, seen["cloth"][1])


def test_a_fold_that_the_cameras_captured_is_a_goal(seen, tmp_path):
    settings, body, vertices = seen["cloth"]
    layout, goal_m, rng = goal_vertices(settings, SEED, "diagonal-fold")
    rig, _ = open_cell(settings, rng, Layout(layout.specimen, goal_m))
    target = read_cloud(goal(tmp_path / "goal.ply", object="cloth", devices=rig))
    assert pose_error_m(target, body, vertices, goal_m, layout.specimen.symmetries()) < 0.008


@pytest.mark.parametrize(
    ("name", "other"), [("toy", "cloth"), ("toy", "rope"), ("cloth", "toy"), ("cloth", "rope")]
)
def test_another_objects_target_is_refused(seen, name, other):
    with pytest.raises(BadInput, match="another object"):
        goal_for(make_target(load_settings(other), 1), seen[name][1])


@pytest.mark.parametrize("name", ["cloth", "toy"])
def test_a_plan_starts_from_a_file(seen, tmp_path, name):
    settings, body, _ = seen[name]
    write_cloud(tmp_path / "start.ply", body.surface(5000))
    write_cloud(tmp_path / "goal.ply", make_target(settings, SEED))
    run = plan(
        tmp_path / "goal.ply", start=tmp_path / "start.ply", object=name, max_moves=3, out=tmp_path / "run"
    )
    assert run.status == "planned"
    assert run.misplacement_mm[-1] < run.misplacement_mm[0] / 2
