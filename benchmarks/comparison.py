"""Ours beside the GNN, with the same moves to learn from and the same time."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.learning import Changes, Scores, against_truth, each_once, moves, steps_of, tracks_of, trained

SECONDS = 90
METHODS: dict[str, tuple[str, Changes]] = {
    "ours": ("dyg2t", {}),
    "gnn": ("gnn", {}),
    "gnn_in_tool_frame": ("gnn", {"model": {"frame": "tool"}}),
}


def trial(scratch: Path, object: str, kind: str, changes: Changes, folder: Path) -> Scores:
    model = trained(tracks_of(scratch, f"{object}_train"), folder, object, kind, changes, SECONDS)
    return against_truth(model, moves(scratch, f"{object}_test")) | steps_of(model)


def on(scratch: Path, object: str) -> dict[str, Scores]:
    trials = {name: partial(trial, scratch, object, *method) for name, method in METHODS.items()}
    return each_once(scratch, f"comparison_{object}", trials)


def model(scratch: Path, object: str, method: str) -> str:
    """The folder of one of these models."""
    each_once(
        scratch, title := f"comparison_{object}", {method: partial(trial, scratch, object, *METHODS[method])}
    )
    return str(scratch / "trials" / title / method)


def measure(scratch: Path) -> dict[str, Any]:
    return {object: on(scratch, object) for object in ("rope", "toy", "cloth")}
