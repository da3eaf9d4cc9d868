"""The paper's Table 7: our default with half, and one and a half times, its number of key points."""

from pathlib import Path
from typing import Any

from benchmarks.ablations import BODY, PRESETS, over_seeds
from benchmarks.filmed_falls import reconstructed, seen
from benchmarks.learning import moves
from dyg2t_robot.config import load_settings
from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.dynamics.pacing import suited_to
from dyg2t_robot.episodes.tracks import load_tracks


def on(scratch: Path, task: str) -> dict[str, Any]:
    data = moves(scratch, "rope_train") if task == "rope" else seen(reconstructed(scratch, BODY)).parent
    files, model = load_tracks(data)[:1], load_settings(PRESETS[task]).model
    usual = KeyPoints.count(files[0].rest, model.model_copy(update=suited_to(files, model)))
    counts = {"half": round(usual / 2), "more": round(1.5 * usual)}
    variants: dict[str, dict[str, Any]] = {"default": {}} | {
        name: {"key_counts": [count, count]} for name, count in counts.items()
    }
    return {"counts": counts | {"default": usual}} | over_seeds(scratch, task, variants)


def measure(scratch: Path) -> dict[str, Any]:
    return {task: on(scratch, task) for task in PRESETS}
