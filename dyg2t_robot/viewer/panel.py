"""What the side panel says and shows about a moment."""

import numpy as np

from dyg2t_robot.reports.drawing import OBSERVED, PREDICTED, Picture
from dyg2t_robot.viewer.moments import Choice
from dyg2t_robot.viewer.server import paragraphs
from dyg2t_robot.viewer.stage import DRAFT, GOAL, TRIED, cost_colours, cost_range_m

_KEY = {"tracked": OBSERVED, "predicted": PREDICTED, "goal": GOAL, "your move": TRIED, "your goal": DRAFT}
_ROW = '<p style="margin: 0 .75em .5em; font-size: .8em">{}</p>'
_BAR = '<span style="padding: 0 2em; margin: 0 .4em; background: linear-gradient(to right, {})"></span>'


def legend_html() -> str:
    entry = '<span style="white-space: nowrap"><span style="color: rgb{}">●</span> {}</span>'
    return _ROW.format(" ".join(entry.format(colour, name) for name, colour in _KEY.items()))


def choice_html(choice: Choice) -> str:
    html = paragraphs(choice.note)
    if choice.predicted_m is not None and choice.observed_m is not None:
        error_mm = 1000 * np.linalg.norm(choice.predicted_m - choice.observed_m, axis=1).mean()
        html += paragraphs(f"The points ended {error_mm:.1f} mm from the prediction, on average.")
    if choice.costs_m is not None and len(choice.costs_m):
        stops = ", ".join(f"rgb{tuple(rgb)}" for rgb in cost_colours(np.linspace(0, 1, 5)).tolist())
        bar = _BAR.format(stops)
        low_mm, high_mm = 1000 * cost_range_m(choice.costs_m)
        html += _ROW.format(f"Candidates cost {low_mm:.0f}{bar}{high_mm:.0f}+ mm")
    return html


def mosaic(pictures: list[Picture]) -> Picture:
    """Pictures of one width, two to a row."""
    height, columns = max(len(picture) for picture in pictures), min(len(pictures), 2)
    tiles = np.full((-(-len(pictures) // columns) * columns, height, *pictures[0].shape[1:]), 255, np.uint8)
    for tile, picture in zip(tiles, pictures, strict=False):
        tile[: len(picture)] = picture
    return np.vstack([np.hstack(row) for row in tiles.reshape(-1, columns, *tiles.shape[1:])])
