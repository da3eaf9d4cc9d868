"""What MPPI needs of a forward model and of a move space."""

from typing import Protocol

from jaxtyping import Bool, Float
from torch import Generator, Tensor

Clouds = Float[Tensor, "batch points 3"]
# The path of the tool's stroke, in metres.
Moves = Float[Tensor, "batch corners 3"]


class ForwardModel(Protocol):
    """A state is any tensor whose first axis is the batch."""

    def start(self) -> Tensor:
        """The present state, as a batch of one."""

    def step(self, state: Tensor, moves: Moves) -> Tensor:
        """The state after each whole move. A batch of one state serves all the moves."""

    def points(self, state: Tensor) -> Clouds:
        """The object's points, with fixed identities."""


class MoveSpace(Protocol):
    def propose(self, points_m: Clouds, wanted_m: Clouds | None, generator: Generator) -> Moves:
        """One move for each cloud. `wanted_m` says where its points should go."""

    def clip(self, moves: Tensor) -> Tensor:
        """The nearest moves that belong to the space."""

    def placed(self, points_m: Clouds, moves: Moves) -> Moves:
        """The moves as they would be run, with the object where it is."""

    def may_start(self, points_m: Clouds, moves: Moves) -> Bool[Tensor, " batch"]:
        """Whether each move may begin, with the object where it is."""


class Feasible(Protocol):
    def __call__(self, moves: Moves, /) -> Bool[Tensor, " batch"]:
        """Whether the robot may run each move."""
