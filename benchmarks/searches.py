"""Our search beside pytorch_mppi's, on the same rope problems: the same model, cost and limits.

Each restarts until its time is up. The measure is the time to a given share of the best gain that any found.
"""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_mppi.mppi import MPPI, SpecificActionSampler
from torch import Tensor

from benchmarks.learning import each_once
from benchmarks.scenes import Scene
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.loop import sweep_over
from dyg2t_robot.control.policy import MppiPolicy, mppi_for
from dyg2t_robot.dynamics.store import load_model
from planners.mppi import Costs, Problem
from planners.protocols import Moves

_TUNING_SEEDS, _SEEDS = range(100, 104), range(9000, 9010)
_BUDGET_S = 1.0
_SHARES = (0.8, 0.9, 0.95)
_REFUSED_M = 10.0
# Samples in a round, rounds between restarts, and the noise on a push's ends.
_LIBRARY_GRID = list(itertools.product((24, 64), (3, 8), (0.02, 0.05, 0.1)))
_TEMPERATURE_M = 2e-5  # Better than ours, for it.
# Proposals, modes, and the samples of each.
_OUR_GRID = list(itertools.product((16, 32, 64), (1, 2), (12, 24)))
_DEFAULT = mppi_for(load_settings())

Search = Callable[[Problem], object]
# Rows of seconds, and the least cost by then.
Curve = np.ndarray


class _TimeIsUp(Exception):
    pass


def _curve(search: Search, problem: Problem) -> Curve:
    """In one core's seconds."""
    rows, began_s = (
        [(0.0, float(problem.cost(problem.model.points(problem.model.start()))))],
        time.thread_time(),
    )

    class Watched(Problem):
        def outcomes(self, state: Tensor, points_m: Tensor, moves: Moves) -> tuple[Tensor, Tensor, Costs]:
            found = super().outcomes(state, points_m, moves)
            if (seconds := time.thread_time() - began_s) > _BUDGET_S:
                raise _TimeIsUp
            rows.append((seconds, min(rows[-1][1], float(found[2].min()))))
            return found

    try:
        while time.thread_time() - began_s < _BUDGET_S:
            search(Watched(**vars(problem)))
    except _TimeIsUp:
        pass
    return np.array(rows)


class _Proposals(SpecificActionSampler):
    """Our proposals, through the library's hook, as the first round's samples."""

    def __init__(self, first: Tensor) -> None:
        super().__init__()
        self._left = first

    def sample_trajectories(self, state: Tensor, info: object) -> Tensor:
        actions, self._left = self._left, self._left[:1]
        return actions


@dataclass(frozen=True)
class _Library:
    """An action is the two ends of a push. It starts from a push that meets the object, drawn as ours are."""

    samples: int
    rounds: int
    noise_m: float
    with_proposals: bool

    def __call__(self, problem: Problem) -> None:
        points_m = problem.model.points(state := problem.model.start())
        many_m = points_m.expand(self.samples if self.with_proposals else 1, -1, -1)
        wanted_m = problem.cost.wanted(points_m).expand_as(many_m)
        first = problem.space.propose(many_m, wanted_m, torch.default_generator)[..., :2].flatten(1)

        def cost(_: Tensor, actions: Tensor) -> Costs:
            moves = problem.space.clip(actions.view(-1, 2, 2))
            return problem.advance(state, points_m, moves, 0)[2].clamp(max=_REFUSED_M)

        noise = torch.eye(4) * self.noise_m**2
        hook = _Proposals(first) if self.with_proposals else None
        options = {
            "lambda_": _TEMPERATURE_M,
            "U_init": first[:1].clone(),
            "specific_action_sampler": hook,
        }
        mppi = MPPI(lambda unused, _: unused, cost, 1, noise, self.samples, 1, **options)
        for _ in range(self.rounds):
            mppi.command(torch.zeros(1), shift_nominal_trajectory=False)


@dataclass(frozen=True)
class _Ours:
    proposals: int
    modes: int
    samples_per_mode: int

    def __call__(self, problem: Problem) -> None:
        replace(_DEFAULT, **vars(self)).plan(problem, torch.default_generator)


def _problems(seeds: range) -> list[Problem]:
    """Each task at its start, and as predicted after three pushes."""
    model, problems = load_model("bundled:rope", "cpu"), []
    for scene in (Scene.of("rope", seed) for seed in seeds):
        problems.append(scene.problem(model))
        policy = MppiPolicy(model, scene.settings, np.random.default_rng(0))
        for _ in range(3):
            decision = policy.decide(scene.shape, scene.goal, sweep_over(scene.shape, scene.settings), 1)
            scene = replace(scene, shape=decision.predicted)
        problems.append(scene.problem(model))
    return problems


def _seconds(searches: dict[Any, Search], problems: list[Problem]) -> dict[Any, np.ndarray]:
    """For each problem and share. A search that never gets there counts as if it had at the budget's end."""
    found: dict[Any, list[list[float]]] = {name: [] for name in searches}
    for problem in problems:
        curves = {name: _curve(search, problem) for name, search in searches.items()}
        best_m = min(curve[-1, 1] for curve in curves.values())
        for name, (seconds, costs_m) in ((name, curve.T) for name, curve in curves.items()):
            goals_m = [costs_m[0] - share * (costs_m[0] - best_m) for share in _SHARES]
            found[name].append([seconds[costs_m <= goal_m].min(initial=_BUDGET_S) for goal_m in goals_m])
    return {name: np.array(rows) for name, rows in found.items()}


def _measured(_: Path) -> dict[str, Any]:
    with torch.random.fork_rng(devices=[]), torch.inference_mode():
        torch.manual_seed(0)
        grids: dict[str, list[Search]] = {
            "ours_tuned": [_Ours(*cell) for cell in _OUR_GRID],
            "pytorch_mppi": [_Library(*cell, False) for cell in _LIBRARY_GRID],
            "with_our_proposals": [_Library(*cell, True) for cell in _LIBRARY_GRID],
        }
        tuning = _seconds({each: each for grid in grids.values() for each in grid}, _problems(_TUNING_SEEDS))
        searches: dict[str, Search] = {
            "ours": _Ours(_DEFAULT.proposals, _DEFAULT.modes, _DEFAULT.samples_per_mode)
        }
        searches |= {
            name: min(grid, key=lambda each: np.log(tuning[each]).mean()) for name, grid in grids.items()
        }
        seconds = _seconds(searches, _problems(_SEEDS))
    return {"shares": _SHARES, "budget_s": _BUDGET_S, "problems": 2 * len(_SEEDS)} | {
        name: {
            "median_s": np.median(rows, 0).tolist(),
            "got_there": (rows < _BUDGET_S).sum(0).tolist(),
            "settings": vars(searches[name]),
        }
        for name, rows in seconds.items()
    }


def measure(scratch: Path) -> dict[str, Any]:
    return each_once(scratch, "searches", {"rope": _measured})["rope"]
