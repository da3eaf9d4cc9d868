"""What the tracker's observations put into a track file."""

import json
from typing import Any

import numpy as np

from calibration.record import Calibration
from dyg2t_robot.files import FORMAT_VERSION
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.tracker import Observation

# Beside an episode: what the tracker knew as it began. Cloth that lies crumpled cannot be found afresh.
MEMORY_FILE = "start.npz"


def track_constants(calibration: Calibration, settings: Settings) -> dict[str, Any]:
    return {
        "tool_radius": [calibration.tool.radius_m] if calibration.tool else [],
        "format_version": FORMAT_VERSION,
        "settings": json.dumps(settings.model_dump(include={"masks", "track", "gaussians"})),
    }


def track_row(seen: Observation) -> dict[str, Any]:
    """One frame of each array, and `rest`, which a file keeps once. The object must have been seen."""
    snapshot, estimate = seen.snapshot, seen.estimate
    assert estimate is not None
    arms = [snapshot.arm] if snapshot.arm else []
    # With no arm there are no moves, and the object need not begin at rest.
    return (
        ({"move": snapshot.move} if arms else {})
        | {
            "points": estimate.points_m.astype(np.float32),
            "valid": np.full(len(estimate.points_m), seen.found),
            "times": snapshot.time_s,
            "tools": np.reshape([arm.tip_m for arm in arms], (-1, 3)),
            "grasped": np.full(len(arms), estimate.held),
            "confidence": estimate.confidence,
        }
        | ({"rest": estimate.shape.at_rest.surface(len(estimate.points_m))} if estimate.shape else {})
    )


def track_arrays(rows: list[dict[str, Any]], constants: dict[str, Any]) -> dict[str, Any]:
    stacked = {key: np.array([row[key] for row in rows]) for key in rows[0] if key != "rest"}
    return constants | rows[0] | stacked
