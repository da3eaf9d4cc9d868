"""The supplement's Table 1 again: each term removed in turn."""

from pathlib import Path
from typing import Any

from benchmarks.trials import episodes_of, trial
from dyg2t_robot.config import load_settings
from dyg2t_robot.dynamics.evaluation import means_of
from dyg2t_robot.settings import TermWeights

# The published schedule would take a day for this table.
SHORT_SCHEDULE = {"fit_steps": 300, "densify_every": 50, "follow_steps": 100, "rate": 2.0, "max_count": 1500}


def _without(*terms: str) -> dict[str, dict[str, Any]]:
    return {"all": {}} | {f"no_{term}": {"weights": {term: 0.0}} for term in terms}


def measure(scratch: Path) -> dict[str, Any]:
    episodes = episodes_of(scratch / "data", 2, 8, 9250)
    on_nodes = _without(*TermWeights.model_fields) | {"registration_alone": {"drive": "none"}}
    free = _without("rigidity", "rotation", "isometry", "background") | {
        "appearance_not_frozen": {"freeze_appearance": False}
    }

    def scored(changes: dict[str, Any], config: Path | None, frames: int | None) -> dict[str, float]:
        settings = load_settings(config=config, flags={"gaussians": changes})
        return means_of([trial(episode, settings, frames) for episode in episodes])

    return {
        "on_nodes": {name: scored(changes, None, None) for name, changes in on_nodes.items()},
        "free": {
            name: scored(SHORT_SCHEDULE | changes, Path("tracking-supplement"), 16)
            for name, changes in free.items()
        },
    }
