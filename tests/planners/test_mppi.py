from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from planners.costs import ShapeCost, chamfer, transport
from planners.mppi import Mppi, Problem
from planners.pushes import PushSpace

SPACE = PushSpace(
    height_m=0.003,
    min_length_m=0.03,
    max_length_m=0.15,
    start_clearance_m=0.02,
    tool_radius_m=0.01,
    breadth_m=0.06,
)
MPPI = Mppi(
    horizon=1, proposals=200, modes=4, samples_per_mode=24, noise_m=(0.01, 0.004), temperature_m=0.0005
)
WORKSPACE = torch.tensor([[-0.3, -0.2, 0.0], [0.3, 0.2, 0.1]])


class Pucks:
    """Points that the tool carries along once it meets them."""

    def __init__(self, *points):
        self.state = torch.tensor([[(*point, 0.0) for point in points]])

    def start(self):
        return self.state

    def points(self, state):
        return state

    def step(self, state, moves):
        stroke = moves[:, 1:] - moves[:, :1]
        heading = stroke / stroke.norm(dim=-1, keepdim=True)
        offset = (state - moves[:, :1]) * torch.tensor([1, 1, 0])
        ahead = (offset * heading).sum(-1, keepdim=True)
        met = ((offset - ahead * heading).norm(dim=-1, keepdim=True) < 0.01) & (ahead > 0)
        return state + met * (stroke.norm(dim=-1, keepdim=True) + 0.01 - ahead).clamp(min=0) * heading


def anywhere(moves):
    return torch.ones(len(moves), dtype=torch.bool)


def problem(model, *ways, feasible=anywhere, weight=1.0):
    places = torch.tensor([[(*point, 0.0) for point in way] for way in ways])
    return Problem(
        model, SPACE, ShapeCost(places.flatten(0, 1), places, WORKSPACE, weight), feasible, feasible
    )


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def play(task, moves, mppi=MPPI):
    generator = seeded()
    for _ in range(moves):
        task.model.state = task.model.step(task.model.state, mppi.plan(task, generator).moves[:1])
    return task.model.state[0, :, :2]


def test_the_closed_loop_reaches_the_goal():
    goal = [(0.15, 0.1), (-0.1, -0.1)]
    end = play(problem(Pucks((-0.05, 0.1), (-0.15, 0.0)), goal), 4)
    assert (end - torch.tensor(goal)).norm(dim=1).max() < 0.002


def test_two_equal_minima_are_not_averaged():
    assert play(problem(Pucks((0.0, 0.0)), [(0.08, 0.0)], [(-0.08, 0.0)], weight=10), 1).abs()[
        0, 0
    ] == pytest.approx(0.08, abs=0.003)


def test_correspondence_frees_a_point_that_chamfer_leaves():
    # Chamfer is zero already, but one point lies on another's place.
    start, goal = [(0.0, 0.0), (0.0, 0.1), (0.0, 0.1)], [(0.0, 0.0), (0.0, 0.0), (0.0, 0.1)]
    points = Pucks(*start).state
    assert problem(None, goal, weight=0).cost(points) == pytest.approx(0, abs=1e-3)
    assert problem(None, goal, weight=1).cost(points) == pytest.approx(0.1 / 3, abs=1e-3)


def test_a_longer_horizon_plans_what_one_push_cannot_do():
    task = problem(Pucks((-0.1, 0.0)), [(0.1, 0.0)])
    plan = replace(MPPI, horizon=2).plan(task, seeded())
    state = task.model.step(task.model.step(task.model.state, plan.moves[:1]), plan.moves[1:])
    assert (state[0, 0] - torch.tensor([0.1, 0, 0])).norm() < 0.005
    assert play(task, 1)[0, 0] < 0.05


@given(st.integers(0, 1000), st.integers(1, 2))
def test_no_plan_breaks_a_constraint_however_good_its_cost(seed, horizon):
    # The goal lies outside the workspace, and the best start is forbidden.
    task = problem(Pucks((0.25, 0.0)), [(0.4, 0.0)], feasible=lambda moves: moves[:, 0, 1] > 0.01)
    move = replace(MPPI, horizon=horizon).plan(task, seeded(seed)).moves[:1]
    assert move[0, 0, 1] > 0.01
    assert (move[0, 0, :2] - torch.tensor([0.25, 0.0])).norm() >= 0.02
    assert 0.03 - 1e-6 <= (move[0, 1] - move[0, 0]).norm() <= 0.15 + 1e-6
    assert task.model.step(task.model.state, move)[0, 0, 0] <= 0.3


def test_nothing_feasible_gives_no_plan():
    assert (
        MPPI.plan(problem(Pucks((0.0, 0.0)), [(0.1, 0.0)], feasible=lambda moves: ~anywhere(moves)), seeded())
        is None
    )


def test_a_stray_object_may_be_brought_back():
    assert play(problem(Pucks((0.5, 0.0)), [(0.2, 0.0)]), 1)[0, 0] < 0.4


@given(st.integers(0, 1000), st.integers(1, 70))
def test_chamfer_equals_the_plain_formula(seed, batch):
    points, goal = (
        torch.rand(shape, generator=seeded(seed), dtype=torch.double) for shape in ((batch, 9, 3), (14, 3))
    )
    distances = (points[:, :, None] - goal).norm(dim=-1)
    assert torch.allclose(
        chamfer(points, goal), distances.amin(1).mean(1) + distances.amin(2).mean(1), atol=1e-7
    )


def test_transport_undoes_a_shuffled_shift():
    points = torch.rand(50, 3, generator=seeded())
    assert torch.allclose(
        transport(points, (points + 0.3)[torch.randperm(50, generator=seeded())]), points + 0.3
    )


@given(st.integers(0, 1000))
def test_the_object_is_not_pushed_through_an_obstacle(seed):
    task = problem(Pucks((0.0, 0.0)), [(0.12, 0.0)])
    wall = torch.tensor([[[0.04, -0.2, -0.1], [0.08, 0.2, 0.1]]])
    assert play(task, 1)[0, 0] > 0.1
    task = problem(Pucks((0.0, 0.0)), [(0.12, 0.0)])
    task = replace(task, cost=replace(task.cost, obstacles_m=wall))
    move = MPPI.plan(task, seeded(seed)).moves
    assert 0.03 < task.model.step(task.model.state, move)[0, 0, 0] <= 0.04


@given(st.floats(-3.1, 3.1), st.floats(-0.1, 0.1))
def test_the_turn_left_is_the_points_mean_arc_wherever_they_lie(angle_rad, shift_m):
    ring = torch.polar(torch.tensor([0.04, 0.08, 0.04, 0.08]), torch.arange(4) * torch.pi / 2)
    turned = ring * torch.polar(torch.tensor(1.0), torch.tensor(angle_rad)) + shift_m
    here_m, there_m = (torch.nn.functional.pad(torch.view_as_real(z), (0, 1))[None] for z in (ring, turned))
    plain = ShapeCost(there_m[0], there_m, WORKSPACE, 1.0)
    added_m = replace(plain, turn_weight=3.0)(here_m) - plain(here_m)
    assert float(added_m) == pytest.approx(3 * 0.06 * abs(angle_rad), abs=1e-5)
