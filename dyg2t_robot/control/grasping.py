"""Grasps to explore with. They work toward made-up goals, as a planner's would, and then unfold again."""

import numpy as np
import torch
from scipy.spatial import ConvexHull

from dyg2t_robot.control.moves import feasible_in, grasp_space, obstacles_in, seeded
from dyg2t_robot.goals.folds import Crease
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.alignment import planar_fit
from dyg2t_robot.tracking.body import Body
from dyg2t_robot.tracking.shape import Shape
from hardware.settings import Points
from hardware.sweep import Moves, Sweep
from hardware.transforms import apply, rigid, unit

_CANDIDATES = 32
_CRUMPLED = 0.85  # of the area that the flat cloth spans
_EDGE_M = 0.01
_FLAP_INSET_M = 0.012
_FOLD_SHARE = 0.4
_MOVES_TO_A_GOAL = 3


class GraspIdeas:
    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self._settings, self._rng, self._generator = settings, rng, seeded(rng)
        self._space = grasp_space(settings)
        self._wanted_m: Points | None = None
        self._moves_left, self._unfolding = 0, False

    def ranked(self, shape: Shape, sweep: Sweep) -> Moves:
        points_m = shape.surface(self._settings.track.points)
        if self._moves_left == 0 and isinstance(shape, Body):
            self._wanted_m, self._unfolding = self._made_up(points_m, shape), _is_crumpled(shape)
            self._moves_left = int(self._rng.integers(2, _MOVES_TO_A_GOAL + 1))
        many_m, wanted_m = (
            None if cloud_m is None else torch.as_tensor(cloud_m).expand(_CANDIDATES, -1, -1)
            for cloud_m in (points_m, self._wanted_m)
        )
        assert many_m is not None
        drawn = self._space.propose(many_m, wanted_m, self._generator)
        if self._unfolding:
            # A flap's tracked edge can lie beyond its true one, where the fingers would take the layer below.
            drawn[:, 0, :2] += _FLAP_INSET_M * torch.nn.functional.normalize(
                drawn[:, -1, :2] - drawn[:, 0, :2]
            )
            drawn = self._space.placed(many_m, drawn)
        moves = drawn[feasible_in(sweep, self._space, points_m)(drawn)].numpy()
        moves = moves[self._settings.rig.workspace.contains(moves[:, -1])]
        # With no model, assume that all of the object may come along.
        for low_m, high_m in obstacles_in(sweep, self._settings)[..., :2]:
            shifts_m = np.multiply.outer([0, 0.5, 1], moves[:, -1, :2] - moves[:, 0, :2])
            towed_m = points_m[::5, :2] + shifts_m[:, :, None]
            within = ((towed_m > low_m) & (towed_m < high_m)).all(-1)
            moves = moves[~(within & ~within[0]).any((0, 2))]
        if not len(moves):
            self._moves_left = 0
        if self._unfolding:
            # A long, high carry lifts a flap back; a low one only drags the heap.
            moves = moves[
                np.argsort(-np.linalg.norm(moves[:, -1] - moves[:, 0], axis=1) - moves[:, 1:3, 2].sum(1))
            ]
        return moves

    def took(self, rank: int) -> None:
        self._moves_left = max(self._moves_left - 1, 0)

    def _made_up(self, points_m: Points, body: Body) -> Points:
        """Where the points would be if the object lay flat again, or elsewhere, or folded."""
        rest_m, rng = body.at_rest.surface(len(points_m)), self._rng
        # Parts that lie upside down say nothing of where the whole would lie.
        upright = body.normals()[:, 2] * body.at_rest.normals()[:, 2] > 0
        upright |= upright.mean() < 0.1
        flat_m = apply(planar_fit(body.form.rest_m[upright], body.nodes_m[upright]), rest_m)
        if _is_crumpled(body):
            return self._inside(flat_m)
        centre_m = flat_m.mean(0) * [1, 1, 0]
        if body.form.is_sheet and rng.random() < _FOLD_SHARE:
            # Toward a corner or a side, give or take.
            outermost_m = (flat_m - centre_m)[np.linalg.norm(flat_m - centre_m, axis=1).argmax(), :2]
            angle_rad = np.angle(outermost_m @ [1, 1j]) + np.pi / 4 * rng.integers(8) + rng.normal(0, 0.08)
            outward = unit(np.array([np.cos(angle_rad), np.sin(angle_rad)]))
            crease = Crease(centre_m[:2] + outward * max(rng.normal(0, 0.03), 0), outward)
            return crease.fold(flat_m, 2 * body.form.half_thickness_m)
        moved = rigid(np.array([0, 0, rng.normal(0, 0.4)]), centre_m + rng.normal(0, [0.13, 0.06, 0]))
        return self._inside(apply(moved, flat_m - centre_m))

    def _inside(self, points_m: Points) -> Points:
        low, high = self._settings.rig.workspace.corners + _EDGE_M * np.array([[1], [-1]])
        shift_m = np.maximum(low - points_m.min(0), 0) + np.minimum(high - points_m.max(0), 0)
        return points_m + shift_m * [1, 1, 0]


def _is_crumpled(body: Body) -> bool:
    return bool(
        ConvexHull(body.nodes_m[:, :2]).volume < _CRUMPLED * ConvexHull(body.form.rest_m[:, :2]).volume
    )
