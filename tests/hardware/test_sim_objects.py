import numpy as np
import pytest

from dyg2t_robot.config import load_settings
from dyg2t_robot.control.simulated import open_cell
from hardware.sim.cloth import Cloth
from hardware.sim.layout import Layout
from hardware.sim.toy import OUTLINES, Toy


def after(specimen, steps, **gripper):
    """The vertices' shifts once the tip has visited each point. True closes the fingers, and False opens."""
    kind = "cloth" if isinstance(specimen, Cloth) else "toy"
    settings = load_settings(kind, flags={"sim": {"gripper": {"miss_share": 0, "slip_share": 0} | gripper}})
    rig, truth = open_cell(settings, np.random.default_rng(0), Layout(specimen, specimen.flat_m))
    before = truth.vertices().copy()
    for step in steps:
        rig.arm.start_grip(step) if isinstance(step, bool) else rig.arm.start_move(np.array(step), 0.2)
        while rig.arm.state().moving:
            rig.clock.sleep(0.02)
    rig.clock.sleep(0.5)
    return truth.vertices() - before


FOLD = [[0.15, 0.15, 0.003], True, [0.07, 0.07, 0.11], [-0.07, -0.07, 0.11], [-0.14, -0.14, 0.01], False]
SHOVE_IN = [[0.15, 0, 0.003], True, [0.14, 0, 0.015], [0.05, 0, 0.015], False]


def test_a_fold_lies_on_top_and_does_not_stretch():
    cloth = Cloth(0.3, 1e4, 0.6)
    end = cloth.flat_m + after(cloth, FOLD)
    flap, under = (end[sign * cloth.flat_m[:, :2].sum(1) > 0.12] for sign in (1, -1))
    assert np.linalg.norm(end[-1, :2] - [-0.14, -0.14]) < 0.015
    assert np.median(flap[:, 2]) > np.median(under[:, 2]) + 0.003
    assert np.linalg.norm(np.diff(end[:13], axis=0), axis=1).sum() == pytest.approx(0.3, rel=0.02)


def test_limp_cloth_gathers_where_stiff_cloth_slides():
    limp, stiff = (after(Cloth(0.3, pa, 0.6), SHOVE_IN)[:13, 0].mean() for pa in (3e3, 3e5))
    assert stiff < limp - 0.02


def test_a_grasp_can_miss_or_slip():
    cloth, drag = Cloth(0.3, 3e4, 0.6), [[0.15, 0, 0.003], True, [0.16, 0, 0.02], [0.36, 0, 0.02], False]
    held, missed, slipped = (
        after(cloth, drag, **chance)[6, 0] for chance in ({}, {"miss_share": 1}, {"slip_share": 1})
    )
    assert abs(missed) < 0.001 < slipped < held - 0.03


@pytest.mark.parametrize("shape", OUTLINES)
def test_a_pushed_toy_moves_and_springs_back(shape):
    toy = Toy(shape, 0.2, 3e3, 1.0, 0.6)
    end = toy.flat_m + after(toy, [[0, -0.13, 0.003], [0, -0.005, 0.003], [0, -0.005, 0.1]])
    spans = [np.linalg.norm(points - points[0], axis=1) for points in (toy.flat_m, end)]
    assert (end - toy.flat_m)[:, 1].mean() > 0.015
    assert np.abs(spans[1] - spans[0]).mean() < 0.003


def test_a_soft_head_gives_way_where_a_hard_one_does_not():
    push = [[0.14, 0, 0.003], [0.085, 0, 0.003]]
    soft, hard = (after(Toy("bear", 0.2, 3e3, ratio, 0.6), push)[:, 0].mean() for ratio in (0.2, 10.0))
    assert hard < soft - 0.003
