"""One search for the GNN's settings and for ours: each change is tried in turn, and kept if it helps."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import falls
from benchmarks.ablations import SECONDS, on_rope
from benchmarks.learning import Changes, Scores, each_once, merged
from dyg2t_robot.dynamics.evaluation import means_of

# Both begin here.
_START: Changes = {
    "model": {"width": 48, "step_m": 0.04},
    "train": {"learning_rate": 0.005, "optimiser": "muon", "rollout_steps": 5, "noise_m": 0.0},
}
_ON_ROPE: dict[str, Changes] = {
    "start": {},
    "width_32": {"model": {"width": 32}},
    "width_96": {"model": {"width": 96}},
    "step_2_cm": {"model": {"step_m": 0.02}},
    "rate_0.01": {"train": {"learning_rate": 0.01}},
    "adam": {"train": {"optimiser": "adam", "learning_rate": 0.002}},
    "two_steps": {"train": {"rollout_steps": 2}},
    "noise_1_mm": {"train": {"noise_m": 0.001}},
}
_BODIES = "wedge", "tube"
_ON_DROP = {name: _ON_ROPE[name] for name in ("start", "width_96", "two_steps", "noise_1_mm")}


def _search(
    scratch: Path, title: str, changes: dict[str, Changes], trial: Callable[[Changes, Path], Scores]
) -> dict[str, Any]:
    kept, errors_mm = _START, {}
    for name, change in changes.items():
        tried = merged([kept, change])
        (scores,) = each_once(scratch, f"tuning_{title}", {name: partial(trial, tried)}).values()
        errors_mm[name] = scores["error_mm"]
        if errors_mm[name] == min(errors_mm.values()):
            kept = tried
    return {"error_mm": errors_mm, "chosen": kept}


def on_ropes(scratch: Path, kind: str) -> dict[str, Any]:
    return _search(scratch, f"rope_{kind}", _ON_ROPE, partial(on_rope, scratch, kind))


def _on_bodies(scratch: Path, changes: Changes, folder: Path) -> Scores:
    return means_of(
        [falls.trial(scratch, body, "gnn", changes, SECONDS / 2, folder, pictures=False) for body in _BODIES]
    )


def on_drops(scratch: Path) -> dict[str, Any]:
    return _search(scratch, "drop_gnn", _ON_DROP, partial(_on_bodies, scratch))


def measure(scratch: Path) -> dict[str, Any]:
    """On the drop ours keeps its defaults; its springs were designed on the tuning bodies."""
    return {"rope": {kind: on_ropes(scratch, kind) for kind in ("gnn", "dyg2t")}, "drop": on_drops(scratch)}
