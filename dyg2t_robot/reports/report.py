"""A run as one self-contained page, and as one picture."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from dyg2t_robot.control.progress import format_progress
from dyg2t_robot.control.run import Run
from dyg2t_robot.files import write_bytes
from dyg2t_robot.goals.goal import Goal
from dyg2t_robot.reports import drawing
from dyg2t_robot.reports.drawing import BEFORE, GOAL, OBSERVED, PREDICTED, CameraView, Picture, TopView
from dyg2t_robot.reports.mp4 import encode_mp4
from dyg2t_robot.settings import Settings


def _png(picture: Picture) -> bytes:
    return cv2.imencode(".png", picture[..., ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes()


class _Pictures:
    def __init__(self, run: Run, goal: Goal, settings: Settings) -> None:
        self._run, self._settings = run, settings
        self._top = TopView(settings.rig.workspace, goal, run.obstacles_m)
        self._camera = run.camera and CameraView(run.camera, settings.rig.workspace, goal.surface_m)
        self._colour, self._known = (PREDICTED, "predicted") if run.predicted_only else (OBSERVED, "observed")

    def summary(self) -> Picture:
        run = self._run
        last = f"{'Predicted after' if run.predicted_only else 'After'} {len(run.shapes) - 1} moves"
        # The Chamfer curve ends with the last complete move, so the picture does too.
        panels, shots = [], [shot for shot in run.shots if shot.moves_done <= len(run.decisions)]
        last = "Before the partial move" if run.partial else last
        for index, title in ((0, "Start and goal"), (-1, last)):
            title, rgb = (
                f"{title}: {run.chamfer_mm[index]:.1f} mm",
                shots[index].rgb if shots else None,
            )
            if self._camera and rgb is not None:
                panels.append(self._camera.draw(title, rgb))
            else:
                panels.append(self._top.draw(title, [(run.shapes[index], self._colour)]))
        tolerance_mm = 1000 * self._settings.plan.tolerance_m
        curve = drawing.error_curve(f"Chamfer distance in mm, {self._known}", run.chamfer_mm, tolerance_mm)
        return np.hstack([panels[0], np.full_like(curve[:, :8], 255), panels[1], curve])

    def moves(self) -> Iterator[Picture]:
        run = self._run
        for index, decision in enumerate(run.decisions):
            observed = (
                []
                if run.predicted_only
                else [(shape, OBSERVED) for shape in run.shapes[index + 1 : index + 2]]
            )
            shapes = [(run.shapes[index], BEFORE), *observed, (decision.predicted, PREDICTED)]
            yield self._top.draw(f"Move {index + 1}", shapes, decision.move)
        if partial := run.partial:
            shapes = [(run.shapes[-1], BEFORE), *([(partial.shape, OBSERVED)] if partial.shape else [])]
            yield self._top.draw(f"Move {len(run.decisions) + 1}, partial", shapes, partial.decision.move)

    def film(self) -> Iterator[Picture]:
        for shot in self._run.shots:
            tool = np.array([shot.tip_m, shot.tip_m])
            top = self._top.draw(f"Move {shot.moves_done}, {self._known}", [(shot.shape, self._colour)], tool)
            if self._camera and not self._run.predicted_only and (rgb := shot.rgb) is not None:
                yield np.hstack([self._camera.draw("Camera", rgb), top])
            else:
                yield top


def write_report(folder: Path, run: Run, settings: Settings, result: dict[str, Any]) -> None:
    """`result` is the content of result.json."""
    media: dict[str, Any] = {}
    if run.goal and run.shapes:
        pictures = _Pictures(run, run.goal, settings)
        media = {
            "summary": _png(pictures.summary()),
            "pictures": [_png(picture) for picture in pictures.moves()],
        }
        write_bytes(folder / "summary.png", media["summary"])
        if run.shots:
            media["video"] = encode_mp4(pictures.film(), 2 if run.predicted_only else 8)
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    pages.filters["base64"] = lambda content: base64.b64encode(content).decode()
    pages.filters["format_progress"] = format_progress
    legend = {"goal": GOAL, "before": BEFORE, "predicted": PREDICTED} | (
        {} if run.predicted_only else {"observed": OBSERVED}
    )
    page = pages.get_template("report.html").render(
        result | media, legend=legend, predicted_only=run.predicted_only
    )
    write_bytes(folder / "report.html", page.encode(errors="replace"))
