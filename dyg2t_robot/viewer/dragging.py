"""What a drag across the table does: it tries a move on the model, or shapes a goal."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import viser

from dyg2t_robot.console import say
from dyg2t_robot.errors import BadInput
from dyg2t_robot.settings import Settings
from dyg2t_robot.viewer.moments import Tracked
from dyg2t_robot.viewer.server import paragraphs, set_value
from dyg2t_robot.viewer.stage import DRAFT, TABLE_Z_M, TRIED, Stage
from dyg2t_robot.viewer.worker import Worker
from hardware.transforms import Vector

if TYPE_CHECKING:
    from dyg2t_robot.viewer.drafts import Draft
    from dyg2t_robot.viewer.oracle import Oracle

_LOOK, _SLIDE = "turns the view", "slides a goal"
_PULLS = {"chain": ("bends a goal",), "sheet": ("folds a goal",), "solid": ()}
_MIN_DRAG_M = 0.002
_TABLE = (236, 232, 224)


class Dragging:
    """Its callbacks only post jobs. They are async so that viser keeps a drag's phases in order."""

    def __init__(self, server: viser.ViserServer, stage: Stage, worker: Worker, settings: Settings) -> None:
        self._stage, self._worker, self._settings = stage, worker, settings
        self.oracle: Oracle | None = None
        self.no_oracle = "the model is still loading"
        self.paused = False
        self._tracked: Tracked | None = None
        self._draft: Draft | None = None
        self._start_m, self._turned_rad = np.zeros(3), 0.0
        self._try = f"tries a {settings.move_kind}"
        self._add_table(server.scene)
        self._add_controls(server.gui)

    def _add_table(self, scene: viser.SceneApi) -> None:
        """A node that takes drags no longer turns the view, so the table has a twin for that."""
        low_m, high_m = self._settings.rig.fence.corners[:, :2]
        slab: dict[str, Any] = {
            "color": _TABLE,
            "dimensions": np.append(high_m - low_m + 0.08, 0.02),
            "position": np.append((low_m + high_m) / 2, TABLE_Z_M - 0.01),
        }
        self._table, self._pad = scene.add_box("/table", **slab), scene.add_box("/pad", **slab, visible=False)
        self._pad.on_drag(self._dragged)

    def _add_controls(self, gui: viser.GuiApi) -> None:
        modes = _LOOK, self._try, *_PULLS[self._settings.track.body], _SLIDE
        self._mode = gui.add_dropdown("Dragging", modes)
        with gui.add_folder(None, visible=False) as self._goal_controls:
            self._turn = gui.add_slider("Turn, °", -180, 180, 1, 0)
            self._name = gui.add_text("File", "goal.ply")
            save, again = gui.add_button("Save the goal"), gui.add_button("Begin again from this frame")
        self._note = gui.add_html("")
        self._mode.on_update(self._worker.posting(self._switch))
        self._turn.on_update(self._worker.posting(self._turned))
        save.on_click(self._worker.posting(self._save))
        again.on_click(self._worker.posting(self._begin))

    def follow(self, tracked: Tracked | None) -> None:
        """The object that is shown now. A move that was tried on the last one no longer applies."""
        if tracked is not self._tracked:
            self._tracked = tracked
            self._forget_try()

    def tell(self, *texts: str) -> None:
        self._note.content = paragraphs(*texts)

    async def _dragged(self, event: viser.SceneNodeDragEvent[Any]) -> None:
        eye_m = event.client.camera.position
        if self.paused or self._mode.value == _LOOK:
            return
        if event.phase == "start":
            self._worker.post(self._grab, eye_m, np.array(event.start_position))
        self._worker.post(self._drag, eye_m, np.array(event.end_position))

    def _switch(self) -> None:
        looks, shapes = self._mode.value == _LOOK, self._mode.value not in (_LOOK, self._try)
        self._table.visible, self._pad.visible, self._goal_controls.visible = looks, not looks, shapes
        self._forget_try()
        self.tell("" if looks else "Drag across the table.")
        if shapes and self._draft is None:
            self._begin()

    def _grab(self, eye_m: Vector, pointer_m: Vector) -> None:
        self._start_m = self._on_table(eye_m, pointer_m)
        if self._draft:
            self._draft.grab(self._start_m)

    def _drag(self, eye_m: Vector, pointer_m: Vector) -> None:
        at_m = self._on_table(eye_m, pointer_m)
        if self._mode.value == self._try:
            self._try_move(at_m)
        elif self._draft:
            (self._draft.slide if self._mode.value == _SLIDE else self._draft.pull)(at_m)
            self._show_draft()

    def _on_table(self, eye_m: Vector, pointer_m: Vector) -> Vector:
        """viser drags in a plane that faces the eye. This is where that ray meets the object's level."""
        level_m = np.median(self._tracked.points_m[:, 2]) if self._tracked else 0.0
        ray_m = pointer_m - eye_m
        if not (np.isfinite(ray_m).all() and ray_m[2] < 0 and eye_m[2] > level_m):
            raise BadInput("that is not on the table; look at it from above")
        return eye_m + ray_m * (level_m - eye_m[2]) / ray_m[2]

    def _try_move(self, end_m: Vector) -> None:
        if self.oracle is None:
            raise BadInput(self.no_oracle)
        if np.linalg.norm(end_m - self._start_m) < _MIN_DRAG_M:
            return
        move = self.oracle.move_along(tracked := self._object(), self._start_m, end_m)
        predicted_m, bound_m = self.oracle.predict(tracked, move)
        self._stage.move("/tried/path", move, TRIED)
        self._stage.dots("/tried/points", predicted_m, TRIED, 0.003)
        moved_mm = 1000 * np.linalg.norm(predicted_m - tracked.points_m, axis=1).mean()
        self.tell(
            f"Its points would move by {moved_mm:.1f} mm on average.",
            f"The model is 90% sure to err by under {1000 * bound_m:.1f} mm." if bound_m else "",
            "" if self._settings.rig.fence.contains(move).all() else "This move leaves the fence.",
        )

    def _forget_try(self) -> None:
        self._stage.move("/tried/path", None, TRIED)
        self._stage.dots("/tried/points", None, TRIED, 0.003)
        self.tell()

    def _object(self) -> Tracked:
        if self._tracked is None:
            raise BadInput("this frame has no tracked object")
        return self._tracked

    def _begin(self) -> None:
        from dyg2t_robot.viewer.drafts import draft_of  # Goals need torch.

        self._draft = draft_of(self._object(), self._settings)
        self._turned_rad = 0.0
        set_value(self._turn, 0)
        self._show_draft()

    def _turned(self) -> None:
        if self._draft and (by_rad := np.radians(self._turn.value) - self._turned_rad):
            self._draft.turn(by_rad)
            self._turned_rad += by_rad
            self._show_draft()

    def _show_draft(self) -> None:
        self._stage.dots("/draft", self._draft.points_m if self._draft else None, DRAFT, 0.0025)

    def _save(self) -> None:
        if self._draft is None:
            raise BadInput("there is no goal to save yet")
        self._draft.save(path := Path(self._name.value.strip()).expanduser())
        self.tell(saved := f"Saved {path.resolve()}")
        say(saved)
