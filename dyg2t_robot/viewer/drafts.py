"""A goal in the making: a copy of the object, which a user drags into shapes that it can really take."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay, KDTree

from dyg2t_robot.errors import BadInput
from dyg2t_robot.files import require_new
from dyg2t_robot.goals.cloud_files import read_shape
from dyg2t_robot.goals.folds import Crease
from dyg2t_robot.goals.targets import goal_for
from dyg2t_robot.io.point_clouds import write_cloud
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.alignment import planar_fit
from dyg2t_robot.tracking.chain import Chain, find_chain
from dyg2t_robot.viewer.moments import Tracked
from hardware.settings import Points
from hardware.transforms import Vector, apply, rigid, unit
from hardware.tube import arc_lengths, resample

_POINTS, _DENSE = 5000, 2000
_EDGE_M = 0.002
_PULL_STEP_M = 0.004
_BEND_RADII = 3.0  # The tightest bend, in radii of the rope.
_MIN_FOLD_M = 0.02
_GAP_EDGES = 4.0  # A triangle this many times the usual size spans a notch in the outline.


class Draft:
    """A solid, which only slides and turns. The drafts of a rope and a sheet can be pulled too."""

    def __init__(self, nodes_m: Points, settings: Settings) -> None:
        self._nodes_m, self._settings = nodes_m, settings
        self.grab(nodes_m[0])

    @property
    def points_m(self) -> Points:
        return self._nodes_m

    def grab(self, at_m: Vector) -> None:
        self._held = int(np.linalg.norm((self._nodes_m - at_m)[:, :2], axis=1).argmin())
        self._offset_m = self._nodes_m[self._held] - at_m

    def slide(self, to_m: Vector) -> None:
        self._carry(rigid(np.zeros(3), self._to_go_m(to_m)))

    def pull(self, to_m: Vector) -> None:
        self.slide(to_m)

    def turn(self, angle_rad: float) -> None:
        turn, centre_m = rigid(np.array([0, 0, angle_rad]), np.zeros(3)), self.points_m.mean(0)
        self._carry(rigid(np.array([0, 0, angle_rad]), centre_m - apply(turn, centre_m)))

    def save(self, path: Path) -> None:
        """Only what `plan` would read is saved."""
        if path.suffix.lower() != ".ply":
            raise BadInput("a goal's name must end in .ply")
        with tempfile.TemporaryDirectory() as scratch:
            write_cloud(trial := Path(scratch, "goal.ply"), self.points_m)
            try:
                self._check(read_shape(trial, self._settings.rig.workspace))
            except BadInput as error:
                raise BadInput(str(error).replace(str(trial), "the goal")) from None
        write_cloud(require_new(path), self.points_m)

    def _check(self, target_m: Points) -> None:
        """Raise if the object cannot take this shape."""

    def _to_go_m(self, to_m: Vector) -> Vector:
        return (to_m + self._offset_m - self._nodes_m[self._held]) * [1, 1, 0]

    def _carry(self, moved: np.ndarray) -> None:
        """Move it rigidly, but no further than the workspace's edge."""
        self._nodes_m = apply(moved, self._nodes_m)
        self._nodes_m = self._nodes_m + self._inward_m()

    def _inward_m(self) -> Vector:
        low, high = self._settings.rig.workspace.corners + _EDGE_M * np.array([[1], [-1]])
        points_m = self.points_m
        return (np.maximum(low - points_m.min(0), 0) + np.minimum(high - points_m.max(0), 0)) * [1, 1, 0]


class RopeDraft(Draft):
    """Follows the hand link by link, so that it keeps its length."""

    def __init__(self, tracked: Tracked, settings: Settings) -> None:
        if (rest := find_chain(tracked.rest_m, settings.track)) is None:
            raise BadInput("these points do not show one rope that is clear of itself; is --object right?")
        self._rest, count = rest, len(rest.nodes_m)
        self._link_m = arc_lengths(rest.nodes_m)[-1] / (count - 1)
        ring = np.arange(max(len(tracked.rest_m) // count, 1)) + 1
        axis_m = tracked.points_m[KDTree(tracked.rest_m).query(rest.nodes_m, ring)[1]].mean(1)
        super().__init__(resample(axis_m * [1, 1, 0] + [0, 0, rest.radius_m], count), settings)
        self._follow(count // 2, np.zeros(3))

    @property
    def points_m(self) -> Points:
        return Chain(self._nodes_m, self._rest.radius_m).surface(_POINTS)

    def pull(self, to_m: Vector) -> None:
        to_go_m = self._to_go_m(np.clip(to_m, *self._settings.rig.workspace.corners))
        steps = int(np.linalg.norm(to_go_m) / _PULL_STEP_M) + 1
        for _ in range(steps):
            self._follow(self._held, to_go_m / steps)
        self._carry(np.eye(4))

    def _follow(self, held: int, shift_m: Vector) -> None:
        """Points of the table are complex numbers here."""
        line_m = self._nodes_m[:, :2] @ [1, 1j]
        line_m[held] += shift_m[:2] @ [1, 1j]
        tangent = np.gradient(line_m)[held]
        most_rad = self._link_m / (_BEND_RADII * self._rest.radius_m)
        for way, tail_m in ((1, line_m[held:]), (-1, line_m[held::-1])):
            heading_rad = np.angle(way * tangent)
            for index in range(1, len(tail_m)):
                bend_rad = np.angle((tail_m[index] - tail_m[index - 1]) * np.exp(-1j * heading_rad))
                limit_rad = most_rad if index > 1 else most_rad / 2
                heading_rad += min(max(bend_rad, -limit_rad), limit_rad)
                tail_m[index] = tail_m[index - 1] + self._link_m * np.exp(1j * heading_rad)
        self._nodes_m = np.column_stack([line_m.real, line_m.imag, self._nodes_m[:, 2]])

    def _check(self, target_m: Points) -> None:
        goal_for(target_m, self._rest, "the goal")


class SheetDraft(Draft):
    """Lies flat, or folded once: a pull folds the flat sheet so that the held point lands under the hand."""

    def __init__(self, tracked: Tracked, settings: Settings) -> None:
        self._thickness_m = float(tracked.rest_m[:, 2].max())
        self._flat_m = apply(planar_fit(tracked.rest_m, tracked.points_m), self._filled(tracked.rest_m))
        super().__init__(self._flat_m, settings)

    def pull(self, to_m: Vector) -> None:
        from_m, to_m = self._flat_m[self._held, :2], (to_m + self._offset_m)[:2]
        folded_m = Crease((from_m + to_m) / 2, unit(from_m - to_m)).fold(self._flat_m, self._thickness_m)
        self._nodes_m = folded_m if np.linalg.norm(to_m - from_m) > _MIN_FOLD_M else self._flat_m
        self._carry(np.eye(4))

    def _carry(self, moved: np.ndarray) -> None:
        self._nodes_m, self._flat_m = apply(moved, self._nodes_m), apply(moved, self._flat_m)
        inward_m = self._inward_m()
        self._nodes_m, self._flat_m = self._nodes_m + inward_m, self._flat_m + inward_m

    def _filled(self, rest_m: Points) -> Points:
        """Tracks are too sparse to show `plan` where a crease lies."""
        if len(rest_m) >= _DENSE:
            return rest_m
        faces = Delaunay(rest_m[:, :2], qhull_options="QJ").simplices
        import trimesh  # It would delay the first frame.

        mesh = trimesh.Trimesh(rest_m * [1, 1, 0], faces, process=False)
        sides_m = np.linalg.norm(mesh.triangles - np.roll(mesh.triangles, 1, 1), axis=-1).max(1)
        mesh.update_faces(sides_m < _GAP_EDGES * np.median(sides_m))
        points_m = np.array(trimesh.sample.sample_surface(mesh, _POINTS, seed=0)[0])
        points_m[::2, 2] = self._thickness_m
        return points_m


def draft_of(tracked: Tracked, settings: Settings) -> Draft:
    if settings.track.body == "solid":
        return Draft(tracked.points_m, settings)
    return (RopeDraft if settings.track.body == "chain" else SheetDraft)(tracked, settings)
