"""Thirty toys, each moved and turned with ten pushes. Twelve have shapes that the model never saw."""

from pathlib import Path
from typing import Any

from benchmarks.tasks import RULE, SEEDS, Case, compare, ours, table

_KNOWN, _NEW = ("bear", "fish", "duck"), ("dog", "whale")


def case(seed: int) -> Case:
    return Case("toy", seed, config=Path("toy-family"), sim={"toy": {"shape": (*_KNOWN, *_NEW)[seed % 5]}})


def measure(scratch: Path) -> dict[str, Any]:
    cases = [case(seed) for seed in SEEDS]
    outcomes = compare(scratch, "planning_toy", {"ours": ours("bundled:toy"), "rule": RULE}, cases, 10)
    return {
        "all": table(outcomes),
        "new_shapes": table(outcomes, [c.sim["toy"]["shape"] in _NEW for c in cases]),
    }
