"""One look at the table, and what `goal` makes of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from dyg2t_robot.console import say
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.errors import BadInput, ObjectLost
from dyg2t_robot.files import write_bytes
from dyg2t_robot.goals.canvas import Canvas
from dyg2t_robot.goals.goal import COMPARED_POINTS, Goal
from dyg2t_robot.goals.wishes import Wish
from dyg2t_robot.reports.drawing import Picture
from dyg2t_robot.reports.overhead import Overhead, table_photo
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.forms import find_heap
from dyg2t_robot.tracking.shape import Shape
from hardware.settings import Points

_TO_DRAW = {
    "chain": "one line",
    "sheet": "its outline, or a straight line to fold it along,",
    "solid": "its outline",
}


@dataclass(frozen=True)
class Sight:
    """`what` describes the object, or says why it was not found. Cloth that is not flat has no `shape`."""

    settings: Settings
    overhead: Overhead
    shape: Shape | None
    what: str

    @classmethod
    def of(cls, workcell: Workcell, settings: Settings) -> Self:
        try:
            shape: Shape | None = (found := workcell.look())
            seen_m, what = found.surface(COMPARED_POINTS), f"a {settings.object} of {found.size}"
            obstacles_m = workcell.sweep().boxes_m
        except ObjectLost as error:
            shape, seen_m, what = None, np.zeros((0, 3)), str(error)
            obstacles_m = _get_keep_out_bounds(settings)
        last, canvas = workcell.take_observations()[-1], Canvas(settings.rig.workspace)
        may_be_folded = shape is None and settings.track.body == "sheet"
        if may_be_folded and (heap_m := find_heap(last.foreground.cloud_m)) is not None:
            seen_m, what = heap_m, f"the visible side of a {settings.object} that does not lie flat"
        photo = table_photo(canvas, workcell.calibration.cameras, last.snapshot.frames)
        return cls(settings, Overhead(canvas, photo, seen_m, obstacles_m), shape, what)

    @classmethod
    def from_state(cls, state: Shape, settings: Settings, photo: Picture) -> Self:
        """`photo` shows the workspace from above, at the canvas's scale."""
        canvas, surface_m = Canvas(settings.rig.workspace), state.surface(COMPARED_POINTS)
        overhead = Overhead(canvas, photo, surface_m, _get_keep_out_bounds(settings))
        return cls(settings, overhead, state, f"a {settings.object} of {state.size}")

    def target(self, wish: Wish) -> tuple[Points, str]:
        """The scene as it is counts wherever the object lies. Any other target must have room."""
        if not len(self.overhead.object_m):
            raise BadInput(self.what)
        # A named shape is made from the flat cloth, though an episode may leave it folded.
        unfolds = wish.shape is not None and self.settings.track.body == "sheet"
        state = self.shape.at_rest if self.shape and unfolds else self.shape
        points_m, steps = wish.target(state, self.overhead.object_m)
        try:
            wish.require_room(points_m)
            Goal(points_m, ()).require_clear_of(self.overhead.obstacles_m)
        except BadInput as error:
            if wish.changes:
                raise
            say(f"`plan` will refuse it here: {error}.")
        return points_m, ", ".join([self.what, *steps])

    def to_draw_on(self) -> Picture:
        size = f" ({self.shape.size})" if self.shape else ""
        what = _TO_DRAW[self.settings.track.body]
        return self.overhead.to_draw_on(f"For the {self.settings.object}{size}, draw {what} in any colour.")


def _get_keep_out_bounds(settings: Settings) -> np.ndarray:
    return np.reshape([box.corners for box in settings.rig.keep_out], (-1, 2, 3))


def write_png(path: Path, picture: Picture) -> None:
    write_bytes(path, cv2.imencode(".png", picture[..., ::-1])[1].tobytes())
