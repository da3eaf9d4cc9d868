"""The page: a stage, a time slider, the layers' switches and what a drag does."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Self

import numpy as np
import viser

from dyg2t_robot.errors import BadInput
from dyg2t_robot.reports.drawing import PREDICTED
from dyg2t_robot.viewer.dragging import Dragging
from dyg2t_robot.viewer.graph import graph_of, on_top
from dyg2t_robot.viewer.moments import Choice, Moment, Timeline
from dyg2t_robot.viewer.panel import choice_html, legend_html, mosaic
from dyg2t_robot.viewer.server import Server, paragraphs, printable, set_value
from dyg2t_robot.viewer.stage import Stage
from dyg2t_robot.viewer.worker import Worker
from hardware.transforms import unit

if TYPE_CHECKING:
    from dyg2t_robot.dynamics.store import Model

_BACK_M, _UP_M = 0.55, 0.65  # From the workspace's centre, across the table from the arm.
_AIM_Z_M, _FIELD_RAD = 0.06, 0.85


class Page:
    """Serves at `address` until it is closed. Only the worker draws."""

    def __init__(self, timelines: Mapping[str, Callable[[], Timeline]], port: int) -> None:
        self._timelines = {printable(name): read for name, read in timelines.items()}
        self.timeline = next(iter(timelines.values()))()
        self._moment = self.timeline.moments[0]()
        self.drawn: Moment | None = None
        self.server = Server(port)
        self.address, self.stage = self.server.address, Stage(self.server.scene)
        self._predicted = lru_cache(4)(self._predict)
        self.worker = Worker(self._tick, lambda text: self.dragging.tell(f"{text[:1].upper()}{text[1:]}."))
        self._add_controls(self.server.gui)
        self._aim()
        self.change(self.timeline)
        self.worker.post(self._draw)
        self.worker.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.worker.close()
        self.server.stop()

    def load_model(self, name: str | None, device: str | None) -> None:
        """The page works meanwhile. With no `name`, a default that does not fit is no error."""
        from dyg2t_robot.dynamics.store import load_model

        default = self.timeline.model or f"bundled:{self.timeline.settings.object}"
        try:
            self.use(load_model(name or default, device))
        except BadInput as error:
            if name or device:
                raise
            self.dragging.no_oracle = f"{error}; give a --model"
            self._model.content = paragraphs(f"No predictions: {self.dragging.no_oracle}.")

    def use(self, model: "Model") -> None:
        from dyg2t_robot.viewer.oracle import Oracle

        self.dragging.oracle = Oracle(model, self.timeline.settings)
        self.worker.post(self._draw)
        self.worker.post(setattr, self._model, "content", paragraphs(f"Model: {model.name}"))

    def add(self, moment: Moment) -> None:
        """Lengthen the timeline, and show its end."""
        self.timeline.moments.append(lambda: moment)
        self.worker.post(self._to_end)

    def _add_controls(self, gui: viser.GuiApi) -> None:
        self._title = gui.add_html("")
        self._which = gui.add_dropdown("Episode", list(self._timelines), visible=len(self._timelines) > 1)
        self._slider = gui.add_slider("Frame", 0, 1, 1, 0)
        self._playing = gui.add_checkbox("Play", False)
        self.dragging = Dragging(self.server, self.stage, self.worker, self.timeline.settings)
        self._note, self._model = gui.add_html(""), gui.add_html(paragraphs("Loading the model…"))
        self._pictures = gui.add_image(np.zeros((1, 1, 3), np.uint8), format="jpeg", visible=False)
        gui.add_html(legend_html())
        with gui.add_folder("Layers"):
            for name, layer in self.stage.layers.items():
                switch = gui.add_checkbox(name[0].upper() + name[1:], layer.visible)
                switch.on_update(partial(_switch, layer))
        self._which.on_update(self.worker.posting(self._open))
        self._slider.on_update(self.worker.posting(self._seek))

    def _aim(self) -> None:
        rig, camera = self.timeline.settings.rig, self.server.initial_camera
        centre_m = rig.workspace.corners.mean(0) * [1, 1, 0]
        eye_m = centre_m + _BACK_M * unit((centre_m - rig.mount.position_m) * [1, 1, 0]) + [0, 0, _UP_M]
        camera.position, camera.look_at, camera.fov = eye_m, np.append(centre_m[:2], _AIM_Z_M), _FIELD_RAD

    def change(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._title.content = paragraphs(timeline.title, *timeline.notes)
        self._fit_slider()
        self.stage.set(timeline)

    def _fit_slider(self) -> None:
        last = len(self.timeline.moments) - 1
        self._slider.max = max(last, 1)
        self._slider.visible = self._playing.visible = last > 0

    def _open(self) -> None:
        self.change(self._timelines[self._which.value]())
        set_value(self._slider, 0)
        self.worker.post(self._seek)

    def _to_end(self) -> None:
        self._fit_slider()
        set_value(self._playing, False)
        set_value(self._slider, len(self.timeline.moments) - 1)
        self._seek()

    def _tick(self) -> None:
        if self._playing.value:
            set_value(self._slider, (self._slider.value + 1) % len(self.timeline.moments))

    def _seek(self) -> None:
        moments = self.timeline.moments
        self._moment = moments[np.clip(self._slider.value, 0, len(moments) - 1)]()
        self._draw()

    def _draw(self) -> None:
        moment, oracle = self._moment, self.dragging.oracle
        choice = self._predicted(moment.choice) if oracle and moment.choice else moment.choice
        keys_m = links = None
        if moment.tracked:
            keys, links = graph_of(
                moment.tracked, oracle.model.settings if oracle else self.timeline.settings.model
            )
            keys_m = on_top(keys, moment.tracked.points_m)
        with self.server.atomic():
            self.stage.show(moment)
            self.stage.graph(keys_m, links)
            self.stage.dots("/predicted/points", choice.predicted_m if choice else None, PREDICTED, 0.002)
            self.dragging.follow(moment.tracked)
            if moment.sight:
                self._pictures.image = mosaic(list(moment.sight.pictures.values()))
            self._pictures.visible = moment.sight is not None
            self._note.content = paragraphs(moment.note) + (choice_html(choice) if choice else "")
        self.drawn = moment

    def _predict(self, choice: Choice) -> Choice:
        """A recording holds no prediction, so the model makes one from where the move began."""
        if choice.predicted_m is not None or not (choice.before and self.dragging.oracle):
            return choice
        predicted_m, _ = self.dragging.oracle.predict(choice.before, choice.move)
        return replace(
            choice, predicted_m=predicted_m, note=f"{choice.note} The points are predicted afresh."
        )


def _switch(layer: viser.FrameHandle, event: viser.GuiEvent[viser.GuiCheckboxHandle]) -> None:
    layer.visible = event.target.value
