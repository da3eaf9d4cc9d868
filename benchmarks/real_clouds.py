"""One-sided scans as a start and as a target: the fitted size, and whether a moved copy counts as reached."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import scans
from benchmarks.scans import Scan
from dyg2t_robot.config import load_settings
from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.targets import goal_for
from dyg2t_robot.goals.tidying import tidy
from dyg2t_robot.tracking.chain import Chain, find_chain
from dyg2t_robot.tracking.forms import find_body
from hardware.transforms import apply, rigid

_MOTION = rigid(np.array([0, 0, 0.7]), np.array([0.03, 0.02, 0]))
_SEEDS = (21, 22)
_SIMULATED: dict[str, tuple[str, dict[str, Any]]] = {
    "16 mm rope": ("rope", {"thickness_m": 0.016}),
    "27 mm rope": ("rope", {"thickness_m": 0.027}),
    "cloth": ("cloth", {}),
    "toy": ("toy", {}),
}
_load_settings = cache(load_settings)


def score_scan(scan: Scan) -> dict[str, Any] | None:
    """None if the scan is refused as a start. `copy_mm` is None if its moved copy is refused as a target."""
    settings = _load_settings(scan.kind)
    shape = (find_chain if scan.kind == "rope" else find_body)(tidy(scan.cloud_m, 1.0), settings.track)
    if shape is None:
        return None
    size = (
        shape.length_m
        if isinstance(shape, Chain)
        else scans.measure_footprint(shape.nodes_m, shape.form.faces)
    )
    try:
        goal = goal_for(tidy(apply(_MOTION, scan.cloud_m), 1.0), shape)
        copy_mm = 1000 * goal.distance_m(replace(shape, nodes_m=apply(_MOTION, shape.nodes_m)))
    except BadInput:
        copy_mm = None
    return {
        "size_error_percent": None if scan.expected_size is None else 100 * (size / scan.expected_size - 1),
        "copy_mm": copy_mm,
        "reached": copy_mm is not None and copy_mm <= 1000 * settings.plan.tolerance_m,
    }


def summarize_scans(group: Iterable[Scan]) -> dict[str, Any]:
    attempts = [score_scan(scan) for scan in group]
    scores = [score for score in attempts if score is not None]
    errors = [score["size_error_percent"] for score in scores if score["size_error_percent"] is not None]
    return {
        "scan_count": len(attempts),
        "fitted_count": len(scores),
        "reached_count": sum(score["reached"] for score in scores),
        "size_error_percent": [min(errors), max(errors)] if errors else None,
        "worst_copy_mm": max((s["copy_mm"] for s in scores if s["copy_mm"] is not None), default=None),
    }


def measure(scratch: Path) -> dict[str, Any]:
    data = Path(os.environ["DYG2T_TEST_DATA"])
    groups: dict[str, Iterable[Scan]] = {
        "Real rope, fused and from each camera": scans.read_rope_scans(data / "real-rope"),
        "Real cables, D405": scans.read_cable_scans(data / "d405-cable"),
        "Real table patches as cloth": scans.read_sheet_scans(data / "realsense-tables"),
        "Real rigid objects as toys": scans.read_solid_scans(data / "realsense-tables"),
    }
    for model in ("d455", "d435"):
        for label, (kind, properties) in _SIMULATED.items():
            groups[f"Simulated {model.upper()}, {label}"] = [
                scan for seed in _SEEDS for scan in scans.simulate_scans(kind, model, seed, **properties)
            ]
    return {label: summarize_scans(group) for label, group in groups.items()}
