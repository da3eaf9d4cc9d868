"""The paper's Tables 5-8 and 11 as settings of our model, on rope pushes and on one dropped body."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import falls
from benchmarks.learning import Changes, Scores, against_truth, each_once, moves, steps_of, tracks_of, trained
from dyg2t_robot.config import load_settings

SECONDS, SEEDS = 40, (0, 1, 2)
_EPISODES = 36
BODY, PRESETS = "banana", {"rope": "rope", "drop": "toy"}
# The spring-mass guess is left out, or it would hide what the modules do on the drop.
_BARE = {"bounces": False}
_ALL = _BARE | {"patches": "first_frame", "pos_diff": True, "temporal": "attention"}
# The radius is lifted, so that the count of neighbours is what differs.
_SPARSE = _ALL | {"graph": "neighbours", "edge_radius_m": 0.3}
VARIANTS: dict[str, dict[str, Any]] = {
    "all_modules": _ALL,
    "no_spatial": _ALL | {"patches": "none"},
    "no_temporal": _ALL | {"temporal": "concatenate"},
    "no_transformer": _ALL | {"transformer": False, "neighbours": 5},
    "no_pos_diff": _ALL | {"pos_diff": False},
    "no_position_aware": _ALL | {"position_aware": False},
    "no_motion_align": _ALL | {"align_to": "none"},
    "lstm": _ALL | {"temporal": "lstm"},
    "mean_pool": _ALL | {"temporal": "mean"},
    "max_pool": _ALL | {"temporal": "max"},
    "neighbours_2": _SPARSE | {"neighbours": 2},
    "neighbours_5": _SPARSE | {"neighbours": 5},
    "neighbours_10": _SPARSE | {"neighbours": 10},
    "align_to_oldest": _ALL | {"align_to": "oldest"},
    "align_to_newest": _ALL | {"align_to": "newest"},
    "neither_module": _BARE | {"patches": "none", "pos_diff": False, "temporal": "none"},
}


def on_rope(scratch: Path, kind: str, changes: Changes, folder: Path, seed: int = 0) -> Scores:
    files = tracks_of(scratch, "rope_train")[:_EPISODES]
    model = trained(files, folder, "rope", kind, changes, SECONDS, seed)
    return against_truth(model, moves(scratch, "rope_ablation")) | steps_of(model)


def on_drop(scratch: Path, kind: str, changes: Changes, folder: Path, seed: int = 0) -> Scores:
    return falls.trial(scratch, BODY, kind, changes, SECONDS, folder, seed)


def over_seeds(scratch: Path, task: str, variants: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """For each variant, each score as a list with one entry for each seed."""
    trial = {"rope": on_rope, "drop": on_drop}[task]
    found = each_once(
        scratch,
        f"ablations_{task}",
        {
            f"{name}_{seed}": partial(trial, scratch, "dyg2t", {"model": model}, seed=seed)
            for seed in SEEDS
            for name, model in variants.items()
        },
    )
    return {
        name: {score: [found[f"{name}_{seed}"][score] for seed in SEEDS] for score in found[f"{name}_0"]}
        for name in variants
    }


def on(scratch: Path, task: str) -> dict[str, Any]:
    points = load_settings(PRESETS[task]).model.patch_points
    sizes = {"patch_halved": points // 2, "patch_doubled": 2 * points}
    return over_seeds(scratch, task, VARIANTS | {k: _ALL | {"patch_points": n} for k, n in sizes.items()})


def measure(scratch: Path) -> dict[str, Any]:
    return {task: on(scratch, task) for task in PRESETS}
