import numpy as np
import pytest

from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.cloud_files import read_shape
from dyg2t_robot.goals.targets import goal_for
from dyg2t_robot.io.point_clouds import write_cloud
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.plan import plan
from hardware.tube import resample


def goal_from(points, chain, settings, tmp_path):
    write_cloud(tmp_path / "goal.ply", points)
    return goal_for(read_shape(tmp_path / "goal.ply", settings.rig.workspace), chain)


FORMS = {
    "surface": lambda chain: chain.surface(5000),
    "sparse": lambda chain: chain.surface(300),
    "seen from above": lambda chain: (points := chain.surface(5000))[points[:, 2] > 0.008],
    "uneven": lambda chain: np.vstack([chain.surface(3000), chain.surface(200_000)[:30_000]]),
    "bare line": lambda chain: resample(chain.nodes_m, 20) * [1, 1, 0],
    "uneven line": lambda chain: (
        resample(chain.nodes_m, 2000)[np.r_[:600, 600:2000:100, 1999]]
        + np.random.default_rng(0).normal(0, 0.0003, (615, 3))
    ),
    "with NaN and strays": lambda chain: np.vstack([chain.surface(5000), [[np.nan] * 3, [0.5, 0.4, 0.3]]]),
}


@pytest.mark.parametrize("turn", [0.0, 4.0])
@pytest.mark.parametrize("form", FORMS)
def test_a_shape_gives_the_same_goal_however_it_is_sampled(settings, arc, tmp_path, form, turn):
    chain = arc(turn)
    goal = goal_from(FORMS[form](chain), chain, settings, tmp_path)
    assert goal.distance_m(chain) < 0.0028
    assert goal.misplacement_m(chain) < 0.002
    assert goal.distance_m(arc(turn, centre_m=(0, 0.008))) > settings.plan.tolerance_m


@pytest.mark.parametrize("form", ["surface", "bare line"])
def test_a_ring_gets_its_places_by_optimal_transport(settings, arc, tmp_path, form):
    ring = arc(2 * np.pi * 43 / 44)
    goal = goal_from(FORMS[form](ring), ring, settings, tmp_path)
    assert goal.ways == ()
    assert goal.distance_m(ring) < 0.004
    assert goal.misplacement_m(ring) < 0.01 < goal.misplacement_m(arc(4.0))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: p * 1000, "wrongly scaled.*millimetres"),
        (lambda p: p * 100, "wrongly scaled.*centimetres"),
        (lambda p: p / 1000, "wrongly scaled"),
        (lambda p: p * 0.5, "mm of rope.*wrongly scaled"),
        (lambda p: p * [1, 1, 5], "stands .* tall.*another object"),
        (lambda p: p * 1.4, "mm of rope.*wrongly scaled"),
        (lambda p: p + np.array([0.2, 0, 0]), "outside the workspace, whose x"),
        (lambda p: p * [1, -1, -1], "under the table"),
        (lambda p: p + np.array([0, 0, 0.6]), "camera's frame"),
        (lambda p: p * np.nan, "empty"),
        (lambda p: p[:2], "only 2 points"),
        (
            lambda p: np.random.default_rng(0).uniform([-0.15, -0.15, 0], [0.15, 0.15, 0.002], p.shape),
            "another object",
        ),
    ],
)
def test_a_bad_target_is_refused_with_its_cause(settings, arc, tmp_path, change, cause):
    with pytest.raises(BadInput, match=cause):
        goal_from(change(arc().surface(5000)), arc(), settings, tmp_path)


def test_a_few_scattered_points_do_not_make_a_rope_seem_longer(settings, arc, tmp_path):
    few = np.random.default_rng(0).permutation(arc().surface(5000))[:200]
    assert goal_from(few, arc(), settings, tmp_path).misplacement_m(arc()) < 0.005


def test_a_rope_half_as_long_again_is_refused_before_anything_moves(settings, arc, tmp_path):
    write_cloud(tmp_path / "long.ply", arc(4.0, length_m=0.675).surface(5000))
    rig, _ = open_cell(settings, np.random.default_rng(0))
    tip_m = rig.arm.state().tip_m
    with pytest.raises(BadInput, match=r"about 6\d\d mm of rope"):
        plan(tmp_path / "long.ply", devices=rig, out=tmp_path / "run")
    assert (rig.arm.state().tip_m.tolist(), (tmp_path / "run").exists()) == (tip_m.tolist(), False)


def test_the_plan_is_the_same_whatever_the_file_and_the_sampling(arc, tmp_path, config):
    wanted, quick = arc(3.0, centre_m=(0.03, 0.05)), config("plan: {proposals: 60, modes: 2, max_horizon: 1}")
    write_cloud(tmp_path / "start.ply", arc(0.5).surface(5000))
    write_cloud(tmp_path / "even.ply", wanted.surface(5000))
    np.save(tmp_path / "uneven.npy", 1000 * FORMS["uneven"](wanted)[::-1])
    np.savetxt(tmp_path / "line.csv", resample(wanted.nodes_m, 20)[::-1, :2], delimiter=",")
    flags = {"start": tmp_path / "start.ply", "max_moves": 1, "config": quick}
    first, *others = (
        plan(tmp_path / name, target_units=units, out=tmp_path / f"{name}-run", **flags)
        for name, units in (("even.ply", "m"), ("uneven.npy", "mm"), ("line.csv", "m"))
    )
    for other in others:
        # The search is random, and hardly cares how far before the rope a push begins.
        assert (np.abs(other.decisions[0].move - first.decisions[0].move).max(1) < [0.01, 0.004]).all()
        assert other.chamfer_mm == pytest.approx(first.chamfer_mm, abs=2.5)


def test_chamfer_is_the_sum_of_both_means():
    assert chamfer_m(np.array([[0.0, 0, 0]]), np.array([[1.0, 0, 0], [3, 0, 0]])) == 1 + 2
