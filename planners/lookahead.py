"""Searches over more moves only where one alone does not help, and remembers what it had planned."""

import math
from dataclasses import replace

from torch import Generator

from planners.mppi import Mppi, Plan, Problem
from planners.protocols import Moves


class Lookahead:
    """A plan is enough if it takes `enough_gain` of the object's misplacement off the cost."""

    def __init__(self, mppi: Mppi, max_horizon: int, enough_gain: float) -> None:
        self._mppi, self._max_horizon, self._enough_gain = mppi, max(max_horizon, mppi.horizon), enough_gain
        self._planned: Moves | None = None

    def plan(self, problem: Problem, generator: Generator, moves_left: int) -> Plan | None:
        """The caller is taken to run the first move of each plan, and no plan outlasts `moves_left`."""
        points_m = problem.model.points(problem.model.start())
        enough_m = (
            self._enough_gain
            * problem.cost.correspondence_weight
            * float(problem.cost.misplacement(points_m))
        )
        # A detour that has begun is seen through: a shorter search would undo it.
        first = max(self._mppi.horizon, 0 if self._planned is None else len(self._planned))
        best, rollouts = None, 0
        for horizon in range(min(first, moves_left), min(self._max_horizon, moves_left) + 1):
            if (found := self._over(horizon).plan(problem, generator, self._planned)) is None:
                continue
            rollouts += found.rollouts
            if best is None or found.cost_m < best.cost_m:
                best, self._planned = found, found.moves
            if best.cost_m < best.cost_now_m - enough_m:
                break
        self._planned = best.moves[1:] if best else None
        return best and replace(best, rollouts=rollouts)

    def _over(self, horizon: int) -> Mppi:
        """A longer search draws fewer sequences, so that it takes no longer."""
        share = min(self._mppi.horizon / horizon, 1)
        proposals, modes = (math.ceil(share * count) for count in (self._mppi.proposals, self._mppi.modes))
        return replace(self._mppi, horizon=horizon, proposals=proposals, modes=modes)
