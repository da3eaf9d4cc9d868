"""Pushes to explore with."""

import numpy as np
import torch

from dyg2t_robot.control.moves import feasible_in, obstacles_in, push_space, seeded
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.shape import Shape
from hardware.sweep import Moves, Sweep

_CANDIDATES = 64
_POINTS = 300
_PART_M = 0.04
_EDGE_M = 0.03
_MIN_SHOVE_M = 0.003


class PushIdeas:
    """Random pushes that touch the object, favour its least pushed parts, and keep it in and spread out."""

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self._settings, self._rng, self._generator = settings, rng, seeded(rng)
        self._space = push_space(settings)
        self._pushed, self._parts = np.zeros(_POINTS), np.zeros((0, _POINTS))

    def ranked(self, shape: Shape, sweep: Sweep) -> Moves:
        points_m = shape.surface(_POINTS)
        drawn = self._space.propose(
            torch.as_tensor(points_m).expand(_CANDIDATES, -1, -1), None, self._generator
        )
        moves = drawn[
            feasible_in(sweep, self._space, shape.surface(self._settings.track.points))(drawn)
        ].numpy()
        return moves[self._order(moves, points_m[:, :2], shape, obstacles_in(sweep, self._settings))]

    def took(self, rank: int) -> None:
        self._pushed += self._parts[rank]

    def _order(self, moves: Moves, points_m: np.ndarray, shape: Shape, obstacles_m: np.ndarray) -> np.ndarray:
        start_m, end_m = moves[:, 0, :2], moves[:, 1, :2]
        stroke_m = np.linalg.norm(end_m - start_m, axis=1)
        heading = (end_m - start_m) / stroke_m[:, None]
        offsets_m = points_m - start_m[:, None]
        ahead_m = np.einsum("mpd,md->mp", offsets_m, heading)
        slack_m2 = self._space.tool_radius_m**2 - (offsets_m**2).sum(-1) + ahead_m**2
        met_m = np.where((slack_m2 > 0) & (ahead_m > 0), ahead_m - np.sqrt(np.abs(slack_m2)), np.inf)
        touched, shove_m = met_m.argmin(1), np.maximum(stroke_m - met_m.min(1), 0)
        before_m = points_m[touched]
        after_m = before_m + shove_m[:, None] * heading

        low, high = self._settings.rig.workspace.corners[:, :2] + [[_EDGE_M], [-_EDGE_M]]
        # Of a rope, the touched part goes with the tool; of anything else, the whole.
        is_rope = isinstance(shape, Chain)
        going_m = before_m[:, None] if is_rope else points_m[None]
        out_before_m, out_after_m = (
            np.linalg.norm(p - np.clip(p, low, high), axis=-1).max(1)
            for p in (going_m, going_m + (after_m - before_m)[:, None])
        )
        allowed = (shove_m > _MIN_SHOVE_M) & (out_after_m <= (0.5 if is_rope else 0.9) * out_before_m)
        # With no model, assume that a shove drags along all that is within a few times its length.
        drag = np.clip(
            1 - np.linalg.norm(points_m - before_m[:, None], axis=-1) / (4 * shove_m[:, None] + _PART_M), 0, 1
        )
        drag = drag if is_rope else np.ones_like(drag)
        for low_m, high_m in obstacles_m[..., :2]:
            dragged_m = points_m + np.multiply.outer(
                [0, 0.5, 1], drag[..., None] * (after_m - before_m)[:, None]
            )
            within = ((dragged_m > low_m) & (dragged_m < high_m)).all(-1)
            allowed &= ~(within & ~within[0]).any((0, 2))
        if not allowed.any():
            return np.zeros(0, int)
        centre_m = points_m.mean(0)
        spread_m = np.linalg.norm(after_m - centre_m, axis=1) - np.linalg.norm(before_m - centre_m, axis=1)
        # A straight rope's points lie 0.25 of its length from its centre, on average.
        length_m = shape.length_m if isinstance(shape, Chain) else 1e-9
        bunched = max(0.0, 0.19 - np.linalg.norm(points_m - centre_m, axis=1).mean() / length_m)
        score = self._rng.gumbel(size=len(moves)) - 0.7 * self._pushed[touched]
        score += 100 * (out_before_m - out_after_m) + 800 * bunched * spread_m
        order = np.argsort(np.where(allowed, -score, np.inf))[: allowed.sum()]
        self._parts = np.linalg.norm(points_m - before_m[order, None], axis=-1) < _PART_M
        return order
