"""Thirty rope tasks of ten pushes, from camera input: the bundled model beside the model-free rule."""

from pathlib import Path
from typing import Any

from benchmarks.tasks import RULE, SEEDS, Case, compare, ours, table


def measure(scratch: Path, config: Path | None = None) -> dict[str, Any]:
    cases = [Case("rope", seed, config=config) for seed in SEEDS]
    methods = {"ours": ours("bundled:rope"), "rule": RULE}
    return table(compare(scratch, f"planning_{config or 'rope'}", methods, cases, 10))
