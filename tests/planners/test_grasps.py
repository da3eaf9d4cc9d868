from dataclasses import replace

import torch
from hypothesis import given
from hypothesis import strategies as st

from planners.costs import ShapeCost
from planners.grasps import GraspSpace
from planners.lookahead import Lookahead
from planners.mppi import Mppi, Problem

SPACE = GraspSpace(0.003, 0.0035, lift_m=(0.015, 0.14), release_m=(0.006, 0.03), max_length_m=0.42)
MPPI = Mppi(horizon=1, proposals=300, modes=4, samples_per_mode=24, noise_m=(0.01, 0.003), temperature_m=5e-4)
WORKSPACE = torch.tensor([[-0.3, -0.3, 0.0], [0.3, 0.3, 0.1]])


class Counters:
    """The one that is grasped goes where it is released, unless another lies within 3 cm of that place."""

    def __init__(self, *points):
        self.state = torch.tensor([[(*point, 0.0) for point in points]])

    def start(self):
        return self.state

    def points(self, state):
        return state

    def step(self, state, moves):
        flat = torch.tensor([1, 1, 0])
        taken = (state - moves[:, :1] * flat).norm(dim=-1) < 0.01
        blocked = (((state - moves[:, -1:] * flat).norm(dim=-1) < 0.03) & ~taken).any(1, keepdim=True)
        return torch.where((taken & ~blocked)[..., None], moves[:, -1:] * flat, state)


def problem(model, *goal):
    places = torch.tensor([[(*point, 0.0) for point in goal]])

    def anywhere(moves):
        return torch.ones(len(moves), dtype=torch.bool)

    return Problem(model, SPACE, ShapeCost(places[0], places, WORKSPACE, 2.0), anywhere, anywhere)


def play(task, search, moves):
    generator, horizons = torch.Generator().manual_seed(0), []
    for done in range(moves):
        plan = search.plan(task, generator, moves - done)
        task.model.state = task.model.step(task.model.state, plan.moves[:1])
        horizons.append(len(plan.moves))
    return float(task.cost.misplacement(task.model.state)), horizons


@given(st.integers(0, 1000), st.booleans())
def test_every_grasp_is_on_the_object_and_within_its_limits(seed, guided):
    generator = torch.Generator().manual_seed(seed)
    points = (torch.rand(1, 40, 3, generator=generator) * torch.tensor([0.3, 0.3, 0.02])).expand(50, -1, -1)
    drawn = SPACE.propose(points, points + 0.5 if guided else None, generator)
    shaken = SPACE.clip(drawn + 0.3 * torch.randn(drawn.shape, generator=generator))
    for moves in (drawn, SPACE.placed(points, shaken)):
        assert SPACE.may_start(points, moves).all()
        assert (moves[..., 2] >= torch.tensor([0.003, 0.015, 0.015, 0.006]) - 1e-6).all()
        assert (moves[..., 2] <= torch.tensor([0.02, 0.14, 0.14, 0.03]) + 1e-6).all()
    assert ((shaken[:, 3] - shaken[:, 0])[:, :2].norm(dim=1) <= 0.42 + 1e-6).all()


def test_the_search_finds_where_to_grasp_and_needs_no_lookahead_for_it():
    task = problem(Counters((0.0, 0.0), (0.1, 0.0), (0.2, 0.0)), (0.0, 0.0), (0.1, 0.2), (0.2, 0.0))
    error, horizons = play(task, Lookahead(MPPI, 3, 0.3), 3)
    assert (error < 0.001, horizons[0]) == (True, 1)


def test_a_swap_needs_a_detour_which_is_seen_through():
    def swap():
        return problem(Counters((0.0, 0.0), (0.0, 0.035)), (0.0, 0.035), (0.0, 0.0))

    greedy, horizons = play(swap(), Lookahead(replace(MPPI, proposals=600), 3, 0.3), 1)
    assert horizons == [1]
    error, horizons = play(swap(), Lookahead(replace(MPPI, proposals=600), 3, 0.3), 3)
    assert horizons[0] > 1
    assert horizons[1] >= horizons[0] - 1
    assert error < 0.008 < 0.015 < greedy


def test_caution_turns_down_the_better_move_that_the_model_doubts():
    task = problem(Counters((0.0, 0.0), (0.1, 0.0)), (0.0, 0.2), (0.1, 0.15))
    wary = replace(task, caution=lambda state: state[:, 0, 1].abs())
    bold, careful = (
        MPPI.plan(each, torch.Generator().manual_seed(0)).moves[0, 0, 0] for each in (task, wary)
    )
    assert (round(float(bold), 2), round(float(careful), 2)) == (0.0, 0.1)
