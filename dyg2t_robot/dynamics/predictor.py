"""A trained model, bound to one object."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.dynamics.replay import last_step
from dyg2t_robot.dynamics.rollouts import HISTORY, Rollouts
from dyg2t_robot.dynamics.skinning import Skin
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.dynamics.tools import first_contact, taken_points
from dyg2t_robot.settings import Settings
from hardware.settings import Points

_MAX_DIVERGED_FRACTION = 0.5

# Each key point's position, and the error that is expected of it.
State = Float[Tensor, "batch keys 4"]
Moves = Float[Tensor, "batch corners 3"]


def skin_for(
    model: Model, keys: KeyPoints, points_m: Points, shown: np.ndarray, at_m: Points | None = None
) -> Skin:
    """Carries the `shown` ones of the object's points from where they are, or points `at_m` near them."""
    arrays = (
        points_m[shown] if at_m is None else at_m,
        keys.averaging @ points_m,
        keys.rest_m[shown],
        keys.averaging @ keys.rest_m,
        keys.geodesic_m,
    )
    now_m, keys_m, rest_m, rest_keys_m, geodesic_m = (
        torch.as_tensor(array, dtype=torch.float32, device=model.device) for array in arrays
    )
    return Skin(
        now_m, keys_m, torch.cdist(rest_m, rest_keys_m), geodesic_m, model.settings.skinning == "local"
    )


class MoveModel:
    """The planners' forward model, for the mounted tool. It shows the `shown` ones of the points."""

    def __init__(
        self, model: Model, keys: KeyPoints, points_m: Points, shown: np.ndarray, settings: Settings
    ) -> None:
        self._model, self._tool_radius_m = model, settings.rig.tool.radius_m
        self._grasps = settings.move_kind == "grasp"
        self._shown, self._all = (
            skin_for(model, keys, points_m, rows) for rows in (shown, np.arange(len(points_m)))
        )
        arrays = (
            keys.locate(points_m[None]),
            keys.patches(points_m[None]),
            keys.geodesic_m[None],
            keys.from_points_m,
        )
        self._keys_m, self._patches_m, self._geodesic_m, self._from_points_m = (
            torch.as_tensor(array, device=model.device) for array in arrays
        )
        step_s = model.settings.step_s if model.settings.step_by == "time" else None
        self._step_m = settings.stroke.speed_m_s * step_s if step_s else model.settings.step_m

    def start(self) -> State:
        return torch.nn.functional.pad(self._keys_m, (0, 1))

    def points(self, state: State) -> Float[Tensor, "batch points 3"]:
        return self._shown(state[..., :3])

    def all_points(self, state: State) -> Float[Tensor, "batch points 3"]:
        return self._all(state[..., :3])

    def doubt(self, state: State) -> Float[Tensor, " batch"]:
        """The mean error to expect of the points, in metres. It is 0 if the model cannot tell."""
        return state[..., 3].mean(1)

    @torch.inference_mode()
    def step(self, state: State, moves: Moves) -> State:
        """The state after each whole move. One state may serve all the moves."""
        batch, keys_m, from_grasp_m = len(moves), state[..., :3], None
        if self._grasps:
            from_grasp_m = self._from_points_m[taken_points(self.all_points(state), moves[:, 0])][..., None]
        else:
            skipped = first_contact(self.all_points(state), moves, self._tool_radius_m)
            moves = torch.stack([torch.lerp(moves[:, 0], moves[:, 1], skipped[:, None]), moves[:, 1]], 1)
        tools_m, steps = _in_steps(moves, self._step_m)
        # The last step includes the release, and the settling after it.
        held = (torch.arange(tools_m.shape[1], device=moves.device) < steps[:, None]) & self._grasps
        start = Rollouts(
            history_m=keys_m[:, None].expand(batch, HISTORY, -1, -1),
            patches_m=(self._patches_m @ self._shown.rotations(keys_m).mT).expand(batch, -1, -1, -1),
            geodesic_m=self._geodesic_m.expand(batch, -1, -1),
            tools_m=tools_m[:, :, None],
            held=held[..., None].to(moves),
            tool_radius_m=moves.new_full((batch, 1), self._tool_radius_m),
            steps=steps,
            from_grasp_m=from_grasp_m,
        )
        after_m, doubt_m = last_step(self._model.network, start)
        # The planner discards isolated failures, but would report a diverged model as an infeasible move.
        self._model.require_finite(after_m[steps > 0], _MAX_DIVERGED_FRACTION)
        return torch.cat([after_m, torch.hypot(state[..., 3], doubt_m)[..., None]], -1)


def _in_steps(moves: Moves, step_m: float) -> tuple[Float[Tensor, "batch steps+1 3"], Int[Tensor, " batch"]]:
    """Each path cut into equal steps of at most `step_m`. A short one waits at its end."""
    legs_m = moves.diff(dim=1)
    lengths_m = legs_m.norm(dim=-1)
    whole_m = lengths_m.sum(1, keepdim=True)
    steps = (whole_m[:, 0] / step_m - 1e-5).ceil().long()
    done = torch.arange(max(int(steps.max()), 1) + 1, device=moves.device) / steps.clamp(min=1)[:, None]
    into_m = (done * whole_m)[..., None] - (lengths_m.cumsum(1) - lengths_m)[:, None]
    return moves[:, :1] + (into_m / (lengths_m[:, None] + 1e-9)).clamp(0, 1) @ legs_m, steps
