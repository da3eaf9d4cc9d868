"""What ten moves of adaptation do to the prediction error, on strange objects and on familiar ones."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.learning import each_once
from benchmarks.trials import moves_of
from dyg2t_robot.config import load_settings
from dyg2t_robot.dynamics.adaptation import Adapter
from dyg2t_robot.dynamics.evaluation import predictions
from dyg2t_robot.dynamics.store import Model, load_model
from dyg2t_robot.episodes.tracks import Tracks, load_tracks
from dyg2t_robot.settings import Settings

_EPISODES, _MOVES = 3, 10
CASES: dict[str, tuple[str, dict[str, float]]] = {
    "familiar_rope": ("rope", {}),
    "stiff_slippery_rope": ("rope", {"stiffness_pa": 2e6, "friction": 0.2}),
    "limp_grippy_rope": ("rope", {"stiffness_pa": 1e4, "friction": 1.2}),
    "familiar_toy": ("toy", {}),
    "hard_slippery_toy": ("toy", {"stiffness_pa": 5e4, "friction": 0.15}),
    "soft_grippy_toy": ("toy", {"stiffness_pa": 500.0, "friction": 1.1}),
    "familiar_cloth": ("cloth", {}),
    "stiff_slippery_cloth": ("cloth", {"stiffness_pa": 3e5, "friction": 0.2}),
    "limp_grippy_cloth": ("cloth", {"stiffness_pa": 500.0, "friction": 1.2}),
}


def single_moves(tracks: Tracks) -> Iterator[Tracks]:
    """As `plan` sees them."""
    assert tracks.move is not None
    for move in range(tracks.move.max() + 1):
        rows = tracks.move == move
        parts = ("points", "valid", "times", "tools", "grasped", "move")
        yield replace(tracks, given_rest=tracks.rest, **{part: getattr(tracks, part)[rows] for part in parts})


def cross_validated(model: Model, files: list[Tracks], settings: Settings) -> dict[str, Any]:
    """Adapts to each episode in turn, and is scored on the others."""
    rows, seconds = [], []
    for file in files:
        adapter = Adapter(model, settings, np.random.default_rng(0))
        for move in single_moves(file):
            began_s = time.perf_counter()
            adapter.learn(move)
            seconds.append(time.perf_counter() - began_s)
        others = [other for other in files if other is not file]
        rows.append([_error_mm(model, others), _error_mm(adapter.model, others), adapter.adapted])
    before_mm, after_mm, kept = np.mean(rows, 0)
    return {
        "before_mm": before_mm,
        "after_mm": after_mm,
        "cut": 1 - after_mm / before_mm,
        "least_cut": min(1 - after / before for before, after, _ in rows),
        "share_kept": kept,
        "longest_s": max(seconds),
    }


def _error_mm(model: Model, files: list[Tracks]) -> float:
    return 1000 * float(np.mean([found.error_m for file in files for found in predictions(model, file)]))


def _trial(object: str, properties: dict[str, float], folder: Path) -> dict[str, Any]:
    data = moves_of(folder, object, _EPISODES, _MOVES, 9300, False, **{object: properties})
    return cross_validated(load_model(f"bundled:{object}"), load_tracks(data), load_settings(object))


def measure(scratch: Path) -> dict[str, Any]:
    return each_once(scratch, "adaptation", {name: partial(_trial, *case) for name, case in CASES.items()})
