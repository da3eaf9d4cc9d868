"""Thirty cloths moved and turned in four moves, and thirty folded in three. Every other one is limp."""

from pathlib import Path
from typing import Any

from benchmarks.tasks import RULE, SEEDS, Case, compare, ours, table
from dyg2t_robot.control.tasks import Task

_STIFF_PA, _LIMP_PA = 3e4, 3e3
_FOLDS: tuple[Task, Task] = ("fold", "diagonal-fold")


def case(seed: int, folds: bool) -> Case:
    cloth = {"stiffness_pa": _LIMP_PA if seed % 2 else _STIFF_PA}
    return Case("cloth", seed, _FOLDS[seed // 2 % 2] if folds else "move", sim={"cloth": cloth})


def measure(scratch: Path) -> dict[str, Any]:
    methods, result = {"ours": ours("bundled:cloth"), "rule": RULE}, {}
    for name, moves in (("move", 4), ("fold", 3)):
        cases = [case(seed, name == "fold") for seed in SEEDS]
        outcomes = compare(scratch, f"planning_cloth_{name}", methods, cases, moves)
        parts: dict[str, list[bool] | None] = {"all": None}
        for part, stiffness_pa in (("stiff", _STIFF_PA), ("limp", _LIMP_PA)):
            parts[part] = [each.sim["cloth"]["stiffness_pa"] == stiffness_pa for each in cases]
        if name == "fold":
            parts |= {task: [each.task == task for each in cases] for task in _FOLDS}
        result[name] = {part: table(outcomes, chosen) for part, chosen in parts.items()}
    return result
