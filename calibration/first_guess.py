"""Closed-form poses for the bundle adjustment to start from, and the refusal of degenerate ones."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from calibration.bundle import Bundle
from calibration.views import View
from hardware.errors import BadInput
from hardware.transforms import Transform

MIN_HELD_VIEWS = 8
_MIN_TURN_RAD = np.radians(5.0)
_MIN_SHIFT_M = 0.03


def chain_cameras(names: Sequence[str], views: Sequence[View]) -> Bundle:
    """From the first camera to the others, through boards that two of them see at once."""
    cameras = {names[0]: np.eye(4)}
    while missing := [name for name in names if name not in cameras]:
        guesses = {
            name: [
                board @ np.linalg.inv(view.sightings[name].camera_from_board)
                for view in views
                if name in view.sightings
                for board in _boards(cameras, view)
            ]
            for name in missing
        }
        if not guesses[best := max(guesses, key=lambda name: len(guesses[name]))]:
            raise BadInput(
                f"{' and '.join(missing)} never saw the board together with {' or '.join(cameras)}"
            )
        cameras[best] = _most_typical(guesses[best])
    boards = {view.name: _most_typical(_boards(cameras, view)) for view in views}
    return Bundle({name: cameras[name] for name in names}, boards)


def require_varied(base_from_flange: Sequence[Transform]) -> None:
    """Hand-eye solvers return nonsense, and no error, unless the poses turn about two axes."""
    if len(base_from_flange) < MIN_HELD_VIEWS:
        raise BadInput(
            f"the board was seen on the arm in {len(base_from_flange)} poses; {MIN_HELD_VIEWS} are needed"
        )
    poses = np.array(base_from_flange)
    turns = Rotation.from_matrix(poses[:, :3, :3])
    spreads_rad = (
        np.linalg.svd((turns * turns.mean().inv()).as_rotvec(), compute_uv=False) / len(poses) ** 0.5
    )
    if spreads_rad[1] < _MIN_TURN_RAD:
        raise BadInput(
            f"the poses turn about {'one axis only' if spreads_rad[0] > _MIN_TURN_RAD else 'no axis'}; "
            "tilt the board by 15° or more in different directions"
        )
    if np.linalg.norm(poses[:, :3, 3].std(0)) < _MIN_SHIFT_M:
        raise BadInput("the poses are all in one place; spread them over the workspace")


def onto_arm(bundle: Bundle, held: Sequence[View]) -> Bundle:
    """Hand-eye for fixed cameras: the same bundle, rooted in the arm's base."""
    flanges = [view.base_from_flange for view in held if view.base_from_flange is not None]
    require_varied(flanges)
    inverted, boards = np.linalg.inv(flanges), np.array([bundle.board(view) for view in held])
    base_from_root = np.eye(4)
    base_from_root[:3] = np.hstack(
        cv2.calibrateHandEye(*_split(inverted), *_split(boards), method=cv2.CALIB_HAND_EYE_PARK)
    )
    if not np.isfinite(base_from_root).all() or np.linalg.det(base_from_root) < 0.5:
        raise BadInput("the arm's poses do not fit the board's; was the board fixed to the tool throughout?")
    return Bundle(
        {name: base_from_root @ pose for name, pose in bundle.cameras.items()},
        {name: base_from_root @ pose for name, pose in bundle.boards.items()},
        _most_typical(list(inverted @ base_from_root @ boards)),
    )


def _split(poses: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    return list(poses[:, :3, :3].copy()), list(poses[:, :3, 3:].copy())


def _boards(cameras: dict[str, Transform], view: View) -> list[Transform]:
    return [
        cameras[name] @ seen.camera_from_board for name, seen in view.sightings.items() if name in cameras
    ]


def _most_typical(poses: Sequence[Transform]) -> Transform:
    """A distant board's tilt can come out mirrored, so a mean would not do."""
    return poses[int(np.abs(np.array(poses) - np.median(poses, axis=0)).sum((1, 2)).argmin())]
