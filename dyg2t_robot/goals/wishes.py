"""Turns what `goal` was asked for into a target for the object as it lies now."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.canvas import Canvas
from dyg2t_robot.goals.figures import STROKES, laid_along, middle
from dyg2t_robot.goals.folds import SIDES, crease_toward, folded, squared
from dyg2t_robot.goals.goal import COMPARED_POINTS
from dyg2t_robot.goals.placement import Region
from dyg2t_robot.goals.sketches import sketched_body, sketched_rope
from dyg2t_robot.goals.tidying import Misplaced
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.body import Body
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.shape import Shape
from hardware.settings import Points
from hardware.transforms import apply, rigid
from hardware.triangles import Flat

_CLOTH_SHAPES = {"square": None, "rectangle": "top", "triangle": "top-left"}  # and what each folds over
_NAMES = {"chain": list(STROKES), "sheet": list(_CLOTH_SHAPES), "solid": []}
_ROOM_M = 0.005  # From the workspace's edge, since a second look finds the object a little different.
_MAX_MOVE_MM = 5000


@dataclass(frozen=True)
class Wish:
    """The flags of `goal`. Making one checks all that can be checked before the cameras are opened."""

    settings: Settings
    shape: str | None
    fold: str | None
    sketch: Path | None
    move_mm: tuple[float, float]
    turn_deg: float

    def __post_init__(self) -> None:
        body, object = self.settings.track.body, self.settings.object
        if len(self._forms) > 1:
            raise BadInput(f"{' and '.join(self._forms)} each say what shape to take; give one")
        if not (np.abs(self.move_mm).max() <= _MAX_MOVE_MM and np.isfinite(self.turn_deg)):
            raise BadInput(f"--move-mm takes two numbers up to {_MAX_MOVE_MM}, and --turn-deg a finite one")
        if self.shape is not None and body == "solid":
            raise BadInput(f"a {object} keeps its shape; place it with --move-mm, --turn-deg or --sketch")
        if self.shape is not None and self._name not in _NAMES[body]:
            why = " Other letters branch, and a rope cannot." * (body == "chain" and len(self.shape) == 1)
            raise BadInput(f"--shape {self.shape}: a {object} can take {', '.join(_NAMES[body])}.{why}")
        if self.fold is not None and body != "sheet":
            instead = "; --shape hairpin doubles a rope" * (body == "chain")
            raise BadInput(f"--fold needs --object cloth, not {object}{instead}")
        if self.fold is not None and self.fold.lower() not in SIDES:
            raise BadInput(f"--fold must be one of {', '.join(SIDES)}, not {self.fold}")
        _ = self._ink_m

    @property
    def changes(self) -> bool:
        """Whether the target is other than the scene as it is."""
        return bool(self._forms or any(self.move_mm) or self.turn_deg)

    def target(self, shape: Shape | None, seen_m: Points) -> tuple[Points, list[str]]:
        """The target's points, and what was done to get them. Cloth that is not flat has no `shape`."""
        points_m, steps = self._formed(shape) if self._forms else (seen_m, [])
        turn_deg = self.turn_deg or (self._turn_to_fit_deg(points_m) if self.shape else 0)
        points_m = _turned(points_m, turn_deg) + np.append(self.move_mm, 0) / 1000
        steps += [f"turned by {turn_deg:g}°"] * bool(turn_deg)
        steps += ["moved by {:g}, {:g} mm".format(*self.move_mm)] * any(self.move_mm)
        return points_m, steps

    def require_room(self, points_m: Points) -> None:
        try:
            Region(self.settings.rig.workspace).require_inside(points_m)
        except Misplaced as fault:
            x_mm, y_mm = np.round(self.move_mm + 1000 * self._way_in_m(points_m)) + 0.0
            cure = f"it fits with --move-mm {x_mm:g} {y_mm:g}" if self._fits(points_m) else "try --turn-deg"
            raise BadInput(f"the target {fault}; {cure}") from None

    @property
    def _forms(self) -> list[str]:
        return [f"--{flag}" for flag in ("shape", "fold", "sketch") if getattr(self, flag) is not None]

    @property
    def _name(self) -> str:
        return str(self.shape).upper() if len(str(self.shape)) == 1 else str(self.shape).lower()

    @cached_property
    def _ink_m(self) -> Flat | None:
        return None if self.sketch is None else Canvas(self.settings.rig.workspace).ink_m(Path(self.sketch))

    def _formed(self, shape: Shape | None) -> tuple[Points, list[str]]:
        if not isinstance(shape, Chain | Body):
            raise BadInput(f"{self._forms[0]} needs the {self.settings.object} to lie flat, to see its size")
        if (ink_m := self._ink_m) is not None:
            points_m, how = (
                sketched_rope(ink_m, shape, str(self.sketch))
                if isinstance(shape, Chain)
                else sketched_body(ink_m, shape, str(self.sketch))
            )
            return points_m, [how]
        if isinstance(shape, Chain):
            points_m = laid_along(STROKES[self._name], shape, f"--shape {self._name}").surface(
                COMPARED_POINTS
            )
        elif self.fold is not None:
            return folded(shape, crease_toward(shape, self.fold.lower())), [f"folded ({self.fold})"]
        else:
            flat, side = squared(shape), _CLOTH_SHAPES[self._name]
            points_m = folded(flat, crease_toward(flat, side)) if side else flat.surface(COMPARED_POINTS)
        offset_m = self.settings.rig.workspace.corners.mean(0) - middle(points_m)
        return points_m + offset_m * [1, 1, 0], [f"as the shape {self._name}"]

    def _fits(self, points_m: Points) -> bool:
        room_m = np.ptp(self.settings.rig.workspace.corners, axis=0) - np.ptp(points_m, axis=0)
        return bool(room_m[:2].min() >= 2 * _ROOM_M)

    def _turn_to_fit_deg(self, points_m: Points) -> float:
        return next((-turn for turn in range(0, 180, 5) if self._fits(_turned(points_m, -turn))), 0)

    def _way_in_m(self, points_m: Points) -> np.ndarray:
        low, high = self.settings.rig.workspace.corners
        return np.clip(0, low + _ROOM_M - points_m.min(0), high - _ROOM_M - points_m.max(0))[:2]


def _turned(points_m: Points, turn_deg: float) -> Points:
    centre_m = middle(points_m)
    return centre_m + apply(rigid(np.radians([0, 0, turn_deg % 360]), np.zeros(3)), points_m - centre_m)
