"""Model predictive path integral control, with several modes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float, Int
from torch import Generator, Tensor

from planners.costs import ShapeCost
from planners.protocols import Feasible, ForwardModel, Moves, MoveSpace

Sequences = Float[Tensor, "batch horizon corners 3"]
Costs = Float[Tensor, " batch"]

_MODES_APART_M = 0.04
_OVERDRAW = 2
_BEAM_SHARE = 0.04
_DETOUR_WEIGHT = 3.0
# A move's cost counts this much of the next one's, so that progress is not put off.
_EARLIER_WEIGHT = 0.3


@dataclass(frozen=True)
class Plan:
    moves: Float[Tensor, "horizon corners 3"]
    cost_m: float
    cost_now_m: float
    rollouts: int
    # The first move of each allowed proposal and of each mode's best, with its whole sequence's cost.
    candidates: Moves
    candidate_costs_m: Costs


@dataclass(frozen=True)
class Problem:
    """`feasible` judges the move that will run; `feasible_later` those after it, whose scene is unknown."""

    model: ForwardModel
    space: MoveSpace
    cost: ShapeCost
    feasible: Feasible
    feasible_later: Feasible
    # What the model's doubt about a state adds to its cost.
    caution: Callable[[Tensor], Costs] | None = None

    def advance(
        self, state: Tensor, points_m: Tensor, moves: Moves, depth: int
    ) -> tuple[Tensor, Tensor, Costs]:
        """States, points and costs after the moves. Breaking a constraint costs infinity."""
        feasible = self.feasible_later if depth else self.feasible
        moves = self.space.placed(points_m, moves)
        allowed = feasible(moves) & self.space.may_start(points_m, moves)
        after = state.expand(len(moves), *state.shape[1:]).clone()
        after_m = points_m.expand(len(moves), -1, -1).clone()
        costs_m = moves.new_full((len(moves),), math.inf)
        if len(rows := allowed.nonzero()[:, 0]):
            if len(state) > 1:
                state, points_m = state[rows], points_m[rows]
            after[rows], after_m[rows], costs_m[rows] = self.outcomes(state, points_m, moves[rows])
        return after, after_m, costs_m

    def outcomes(self, state: Tensor, points_m: Tensor, moves: Moves) -> tuple[Tensor, Tensor, Costs]:
        """As `advance`, for moves that may run."""
        after_m = self.model.points(after := self.model.step(state, moves))
        costs_m = self.cost(after_m) + (self.caution(after) if self.caution else 0)
        return after, after_m, costs_m.where(self.cost.allows(points_m, after_m), math.inf)


@dataclass(frozen=True)
class Mppi:
    """Good moves form clusters, and the mean of two clusters is a bad move, so each has its own search."""

    horizon: int
    proposals: int
    modes: int
    samples_per_mode: int
    noise_m: tuple[float, ...]
    temperature_m: float

    @torch.inference_mode()
    def plan(self, problem: Problem, generator: Generator, planned: Moves | None = None) -> Plan | None:
        """The best sequence that was itself scored, or None if every one breaks a constraint.

        `planned` holds the moves that are left of the last plan. They are among the proposals.
        """
        state = problem.model.start()
        points_m = problem.model.points(state)
        sequences, costs_m = self._propose(problem, state, points_m, generator, planned)
        if not costs_m.isfinite().any():
            return (
                replace(self, horizon=self.horizon - 1).plan(problem, generator, planned)
                if self.horizon > 1
                else None
            )
        rollouts = len(sequences)
        modes = self._separate(sequences, costs_m)
        best, best_m = sequences[modes], costs_m[modes]
        mean, rows = best, torch.arange(len(modes))
        for noise_m in (*self.noise_m, 0.0):
            # The last round draws nothing, and only scores the means.
            shape = (len(modes), self.samples_per_mode if noise_m else 1, *best.shape[1:])
            noise = noise_m * torch.randn(shape, generator=generator).to(best)
            noise[:, 0] = 0
            drawn = problem.space.clip(mean[:, None] + noise)
            drawn_m = self._score(problem, state, points_m, drawn.flatten(0, 1)).view(shape[:2])
            rollouts += int(drawn_m.isfinite().sum())
            drawn, drawn_m = torch.cat([best[:, None], drawn], 1), torch.cat([best_m[:, None], drawn_m], 1)
            weights = torch.softmax(-drawn_m / self.temperature_m, 1)
            mean = (weights[..., None, None, None] * drawn).sum(1)
            best, best_m = drawn[rows, drawn_m.argmin(1)], drawn_m.amin(1)
        moves = best[best_m.argmin()]
        moves[:1] = problem.space.placed(points_m, moves[:1])
        allowed = costs_m.isfinite()
        weighed = torch.cat([sequences[allowed, 0], best[:, 0]]), torch.cat([costs_m[allowed], best_m])
        return Plan(moves, float(best_m.min()), float(problem.cost(points_m)), rollouts, *weighed)

    def _propose(
        self, problem: Problem, state: Tensor, points_m: Tensor, generator: Generator, planned: Moves | None
    ) -> tuple[Sequences, Costs]:
        """Draw first moves around the object; then, for each later move, around the beam's outcomes."""
        many_m = points_m.expand(_OVERDRAW * self.proposals, -1, -1)
        moves = problem.space.propose(many_m, problem.cost.wanted(points_m).expand_as(many_m), generator)
        first, spare = moves.tensor_split(_OVERDRAW)
        moves = first[problem.feasible(first)]
        if missing := self.proposals - len(moves):
            spare = spare[: _OVERDRAW * missing]
            moves = torch.cat([moves, spare[problem.feasible(spare)][:missing]])
        planned = moves[:0] if planned is None else planned
        moves = torch.cat([planned[:1], moves])
        sequences = moves[:, None]
        if not len(moves):
            return sequences, moves.new_zeros(0)
        before_m = points_m
        state, points_m, costs_m = problem.advance(state, points_m, moves, 0)
        for depth in range(1, self.horizon):
            beam = _beam(costs_m, (points_m - before_m).norm(dim=-1).mean(1), depth <= len(planned))
            parents = beam[torch.arange(self.proposals) % len(beam)]
            moves = problem.space.propose(
                points_m[parents], problem.cost.wanted(points_m[parents]), generator
            )
            if depth < len(planned):
                moves[0] = planned[depth]
            state, points_m, later_m = problem.advance(state[parents], points_m[parents], moves, depth)
            sequences, costs_m = (
                torch.cat([sequences[parents], moves[:, None]], 1),
                _blend(costs_m[parents], later_m),
            )
        return sequences, costs_m

    def _score(self, problem: Problem, state: Tensor, points_m: Tensor, sequences: Sequences) -> Costs:
        state, points_m, costs_m = problem.advance(state, points_m, sequences[:, 0], 0)
        for depth in range(1, self.horizon):
            state, points_m, later_m = problem.advance(state, points_m, sequences[:, depth], depth)
            costs_m = _blend(costs_m, later_m)
        return costs_m

    def _separate(self, sequences: Sequences, costs_m: Costs) -> Int[Tensor, " modes"]:
        """The best sequences that are clearly apart from each other."""
        modes: list[Tensor] = []
        while len(modes) < self.modes and costs_m.isfinite().any():
            modes.append(costs_m.argmin())
            near = (sequences - sequences[modes[-1]]).flatten(1).norm(dim=1) < _MODES_APART_M
            costs_m = costs_m.masked_fill(near, math.inf)
        return torch.stack(modes)


def _beam(costs_m: Costs, moved_m: Costs, with_first: bool) -> Int[Tensor, " beam"]:
    """The cheapest outcomes, and those that change most for their cost: a detour is dear at first."""
    count = math.ceil(_BEAM_SHARE * len(costs_m))
    chosen = [ranked.argsort()[:count] for ranked in (costs_m, costs_m - _DETOUR_WEIGHT * moved_m)]
    beam = torch.cat(chosen).unique()
    return torch.cat([beam.new_zeros(int(with_first)), beam])


def _blend(earlier_m: Costs, later_m: Costs) -> Costs:
    return (_EARLIER_WEIGHT * earlier_m + later_m) / (1 + _EARLIER_WEIGHT)
