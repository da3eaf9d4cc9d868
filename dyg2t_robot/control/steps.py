"""What a run keeps of each shape and of the decision that led to it, so that it can be viewed again."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dyg2t_robot.errors import reading
from dyg2t_robot.files import write_arrays

if TYPE_CHECKING:
    from dyg2t_robot.control.run import Run

Step = dict[str, np.ndarray]

# In a folder, because `train` takes any .npz that lies in the run itself for a track file.
_FOLDER = "steps"


def write_step(folder: Path, run: "Run", count: int) -> None:
    """The newest shape, as `count` points. That may be the shape after a partial move."""
    assert run.goal is not None
    shapes, decisions = run.shapes, run.decisions
    if run.partial and run.partial.shape:
        shapes, decisions = [*shapes, run.partial.shape], [*decisions, run.partial.decision]
    index, shape = len(shapes) - 1, shapes[-1]
    step = {"points": shape.surface(count), "rest": shape.at_rest.surface(count)}
    if index:
        decision = decisions[index - 1]
        step["predicted"] = decision.predicted.surface(count)
        step |= {"candidates": decision.candidates, "costs": decision.costs_m}
    else:
        step |= {"goal": run.goal.surface_m, "obstacles": run.obstacles_m}
    write_arrays(_path(folder, index), **{key: array.astype(np.float32) for key, array in step.items()})


def read_steps(folder: Path) -> list[Step]:
    steps: list[Step] = []
    while (path := _path(folder, len(steps))).exists():
        with reading(path), np.load(path) as file:
            steps.append(dict(file))
    return steps


def _path(folder: Path, index: int) -> Path:
    return folder / _FOLDER / f"{index:03d}.npz"
