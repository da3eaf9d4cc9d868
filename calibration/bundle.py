"""Bundle adjustment: the poses that best explain every corner in every picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares
from scipy.sparse import csr_array
from scipy.spatial.transform import Rotation

from calibration.views import View
from hardware.settings import Points
from hardware.transforms import Transform, apply

_PIXEL = 1e-3  # The slope that one pixel spans, about. Larger errors count less than their square.
# A board in a hand moves between one camera's shutter and the next's. That shifts all of a sighting's
# corners alike, by far more than their noise, so their common error counts only this much.
_SHAKEN_WEIGHT = 0.03


@dataclass(frozen=True)
class Bundle:
    """Poses in one root frame, which is the arm's base once `flange_from_board` is known."""

    cameras: dict[str, Transform]
    boards: dict[str, Transform]  # by view; those that the arm holds follow from its pose
    flange_from_board: Transform | None = None
    scale: float = 1.0  # of the print, against the settings

    def holds(self, view: View) -> bool:
        return view.kind == "held" and self.flange_from_board is not None

    def board(self, view: View) -> Transform:
        if view.base_from_flange is not None and self.flange_from_board is not None and self.holds(view):
            return view.base_from_flange @ self.flange_from_board
        return self.boards[view.name]

    def corners_m(self, view: View, corners_m: Points) -> Points:
        return apply(self.board(view), self.scale * corners_m)


def adjust(start: Bundle, views: Sequence[View], corners_m: Points, cameras_fixed: bool = False) -> Bundle:
    """With no arm, the first camera stays where it is, and so does the scale."""
    names, free = list(start.cameras), [view for view in views if not start.holds(view)]
    armed, carriers = start.flange_from_board is not None, []
    poses = np.array(
        [np.linalg.inv(pose) for pose in start.cameras.values()]
        + [start.boards[view.name] for view in free]
        + [np.eye(4) if start.flange_from_board is None else start.flange_from_board]
    )
    slots = {view.name: len(names) + index for index, view in enumerate(free)}
    rows: list[tuple[int, int, int, int]] = []
    for index, view in enumerate(views):
        carriers.append(view.base_from_flange if start.holds(view) else np.eye(4))
        for name, sighting in view.sightings.items():
            rows += [
                (names.index(name), slots.get(view.name, len(poses) - 1), index, i) for i in sighting.ids
            ]
    camera, board, carrier, corner = np.array(rows).T
    seen = np.concatenate([sighting.slopes for view in views for sighting in view.sightings.values()])
    carried = np.array(carriers)[carrier]
    _, group, sizes = np.unique(carrier * len(names) + camera, return_inverse=True, return_counts=True)
    shaken = np.array([view.kind == "free" and not cameras_fixed for view in views])[carrier]
    forgiven = (1 - _SHAKEN_WEIGHT) * shaken / sizes[group]

    varied = np.ones((len(poses), 6), bool)
    varied[: len(names) if cameras_fixed else int(not armed)] = False
    varied[-1] = hand_eye = armed and not cameras_fixed
    unknown = np.append(varied, hand_eye)

    def unpack(values: np.ndarray) -> tuple[np.ndarray, float]:
        steps = np.zeros(len(unknown))
        steps[unknown] = values
        turns, shifts_m = np.split(steps[:-1].reshape(-1, 6), 2, axis=1)
        moved = poses.copy()
        moved[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_rotvec(turns).as_matrix()
        moved[:, :3, 3] += shifts_m
        return moved, start.scale + steps[-1]

    def errors(values: np.ndarray) -> np.ndarray:
        moved, scale = unpack(values)
        points_m = scale * corners_m[corner]
        for each in (moved[board], carried, moved[camera]):
            points_m = np.einsum("nij,nj->ni", each[:, :3, :3], points_m) + each[:, :3, 3]
        missed = (points_m[:, :2] / points_m[:, 2:] - seen).T / _PIXEL
        return np.column_stack([axis - forgiven * np.bincount(group, axis)[group] for axis in missed]).ravel()

    # A corner depends on one camera, one board pose and the scale.
    columns = np.hstack(
        [6 * camera[:, None] + range(6), 6 * board[:, None] + range(6), 0 * board[:, None] + varied.size]
    )
    entries = np.repeat(np.arange(2 * len(rows)), columns.shape[1]), np.repeat(columns, 2, axis=0).ravel()
    sparsity = csr_array((np.ones(len(entries[0])), entries))[:, np.flatnonzero(unknown)]
    solved = least_squares(
        errors,
        np.zeros(unknown.sum()),
        jac_sparsity=sparsity,
        x_scale="jac",
        loss="soft_l1",
        ftol=1e-5,
        max_nfev=60,
        tr_options={"atol": 1e-9, "btol": 1e-9, "maxiter": 500},
    )
    moved, scale = unpack(solved.x)
    return replace(
        start,
        cameras=dict(zip(names, np.linalg.inv(moved[: len(names)]), strict=True)),
        boards=start.boards | {name: moved[slot] for name, slot in slots.items()},
        flange_from_board=moved[-1] if armed else None,
        scale=float(scale),
    )


def misses_m(bundle: Bundle, view: View, corners_m: Points) -> Mapping[str, np.ndarray]:
    """By camera: how far each corner's ray passes from where the bundle has that corner, along x and y."""
    found = {}
    for name, sighting in view.sightings.items():
        points_m = apply(np.linalg.inv(bundle.cameras[name]), bundle.corners_m(view, corners_m[sighting.ids]))
        found[name] = sighting.slopes * points_m[:, 2:] - points_m[:, :2]
    return found
