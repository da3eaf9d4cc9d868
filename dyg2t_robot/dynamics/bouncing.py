"""A first guess at a free body's step: key points on springs, under gravity, above the floor z = 0.

One recorded bounce is too little for a network to learn momentum from, but enough to fit these constants.
"""

import torch
from jaxtyping import Float
from scipy.constants import g as gravity_m_s2
from torch import Tensor, nn

from dyg2t_robot.dynamics.rollouts import Step
from dyg2t_robot.dynamics.skinning import Keys

_SUBSTEPS = 10
# The constants are exponentials of the parameters times this, so that they learn as fast as the network.
_PACE = 10.0
_STIFFNESS, _DAMPING, _FRICTION, _REACH_M = 0.6, 0.3, 0.5, 0.2
_MAX_STIFFNESS, _MAX_DAMPING = 1.2, 0.6  # Substeps diverge beyond these.
_MARGIN_M = 0.0025


class Bounce(nn.Module):
    def __init__(self, step_s: float) -> None:
        super().__init__()
        self.constants = nn.Parameter(torch.zeros(5))
        self._fall_m = gravity_m_s2 * (step_s / _SUBSTEPS) ** 2

    def forward(self, step: Step) -> Keys:
        """The motion in world coordinates. Velocities are in metres a substep."""
        stiffness, damping, friction, reach, _ = (_PACE * self.constants).exp()
        rest_m, at_m = step.start.geodesic_m, step.keys_m
        weights = torch.exp(-rest_m / (_REACH_M * reach)) * (rest_m > 0)
        weights = weights / weights.sum(2).amax(1)[:, None, None]
        stiffness = _MAX_STIFFNESS * torch.tanh(_STIFFNESS * stiffness / _MAX_STIFFNESS)
        damping = _MAX_DAMPING * torch.tanh(_DAMPING * damping * stiffness / _MAX_DAMPING)
        floor_m = _MARGIN_M * _PACE * self.constants[4] - step.patches_m()[..., 2].amin(2)
        down_m = at_m.new_tensor([0, 0, -self._fall_m])
        # A frame's difference gives the velocity of half a step ago.
        velocity = (at_m - step.history_m[-2]) / _SUBSTEPS + step.memory.get(
            "gained_m", (_SUBSTEPS - 1) / 2 * down_m
        )
        before_m = _lengths_m(at_m - velocity)
        for _ in range(_SUBSTEPS):
            lengths_m = _lengths_m(at_m)
            pulls = (
                weights * (stiffness * (lengths_m - rest_m) + damping * (lengths_m - before_m)) / lengths_m
            )
            velocity = velocity + pulls @ at_m - pulls.sum(2, keepdim=True) * at_m + down_m
            velocity = _stopped(velocity, (at_m[..., 2] - floor_m).relu(), _FRICTION * friction)
            at_m, before_m = at_m + velocity, lengths_m
        step.memory["gained_m"] = velocity - (at_m - step.keys_m) / _SUBSTEPS
        return at_m - step.keys_m


def _lengths_m(at_m: Keys) -> Float[Tensor, "batch keys keys"]:
    at_m = at_m - at_m.detach().mean(1, keepdim=True)
    squares_m2 = at_m.square().sum(2, keepdim=True)
    return (torch.baddbmm(squares_m2 + squares_m2.mT, at_m, at_m.mT, alpha=-2).relu() + 1e-8).sqrt()


def _stopped(velocity: Keys, above_m: Float[Tensor, "batch keys"], friction: Tensor) -> Keys:
    """The floor takes what would carry a point through it, and Coulomb friction a share of that."""
    sliding, rising = velocity.split([2, 1], -1)
    taken = (-rising - above_m[..., None]).relu()
    kept = (1 - friction * taken / (sliding.norm(dim=-1, keepdim=True) + 1e-7)).relu()
    return torch.cat([kept * sliding, rising + taken], -1)
