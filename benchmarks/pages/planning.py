"""docs/comparisons.md: the closed loops, beside the rule and GS-Dynamics' method."""

from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.publishing import markdown, stored

Table = dict[str, Any]

_NAMES = {"ours": "Ours", "rule": "Rule", "gs_dynamics": "GS-Dynamics' method"}
_COLOURS = {"ours": "C0", "rule": "C1", "gs_dynamics": "C3"}


def _headline_tasks() -> dict[str, Table]:
    cloth = stored("planning_cloth")
    return {
        "Rope, reshaped": stored("planning"),
        "Toy, moved and turned": stored("planning_toy")["all"],
        "Cloth, moved and turned": cloth["move"]["all"],
        "Cloth, folded in half": cloth["fold"]["all"],
    }


def _all_tasks() -> dict[str, Table]:
    cloth = stored("planning_cloth")
    parts = {
        "Rope of many sizes": stored("planning_family"),
        "Toy of a new shape": stored("planning_toy")["new_shapes"],
        "Stiff cloth, moved": cloth["move"]["stiff"],
        "Limp cloth, moved": cloth["move"]["limp"],
        "Stiff cloth, folded": cloth["fold"]["stiff"],
        "Limp cloth, folded": cloth["fold"]["limp"],
        "Cloth, folded straight": cloth["fold"]["fold"],
        "Cloth, folded diagonally": cloth["fold"]["diagonal-fold"],
    }
    return _headline_tasks() | {label: table for label, table in parts.items() if table}


def _moves(side: Table) -> int:
    return len(side["quartiles_mm_by_move"][0]) - 1


def within(side: Table, limit_mm: float) -> int:
    return sum(last_mm <= limit_mm for last_mm in side["last_mm"])


def moves_to_near(side: Table) -> float:
    return median(side["moves_to_near"])


def _errors(side: Table) -> str:
    return f"{median(side['last_mm']):.1f}, {side['pose_mm']:.1f}"


def _lead(lead: Table) -> str:
    return "{:.1f} ({:.1f} to {:.1f})".format(lead["median"], *lead["interval_95"]).replace("-", "−")


def _row(label: str, table: Table) -> list[object]:
    ours, rule = sides = table["ours"], table["rule"]
    return [
        label,
        _moves(ours),
        table["tasks"],
        _errors(ours),
        _errors(rule),
        _lead(table["paired_lead_pose_mm"]),
        ", ".join(f"{side['worst_pose_mm']:.0f}" for side in sides),
        ", ".join(str(within(side, 10)) for side in sides),
        ", ".join(f"{moves_to_near(side):g}" for side in sides),
    ]


def _ending(label: str, ours: Table) -> list[object]:
    counts = [ours["statuses"].get(status, 0) for status in ("reached", "stuck", "out_of_moves")]
    return [label, *counts, len(ours["last_mm"]) - sum(counts), ours["false_reached"]]


def _beside_gs_dynamics(object: str, table: Table) -> list[object]:
    sides = table["ours"], table["gs_dynamics"]
    above = (f"{side['above_floor_mm']:.1f}" for side in sides)
    lead = _lead(table["paired_lead_chamfer_mm"])
    return [
        object.capitalize(),
        _moves(sides[0]),
        *map(_errors, sides),
        f"{sides[0]['floor_mm']:.1f}",
        *above,
        lead,
    ]


def tables() -> dict[str, str]:
    pairs = ["Worst pose error", "Within 10 mm", "Moves to 20 mm"]
    theirs, headline = _NAMES["gs_dynamics"], _headline_tasks().items()
    return {
        "planning": markdown(
            ["Task", "Moves", "Tasks", "Ours", "Rule", "Lead", *pairs],
            (_row(*task) for task in _all_tasks().items()),
        ),
        "endings": markdown(
            ["Task", "`reached`", "`stuck`", "`out_of_moves`", "`lost` or `fault`", "Falsely `reached`"],
            (_ending(label, table["ours"]) for label, table in headline),
        ),
        "gs_dynamics": markdown(
            ["Object", "Moves", "Ours", theirs, "Floor", "Above it: ours", "… theirs", "Lead in Chamfer"],
            (_beside_gs_dynamics(*each) for each in stored("gs_dynamics").items()),
        ),
        "headline": markdown(
            ["Median of 30 tasks", "Moves", "Chamfer distance and pose error, mm", "A rule with no model"],
            ([label, _moves(t["ours"]), _errors(t["ours"]), _errors(t["rule"])] for label, t in headline),
        ),
    }


def _draw(tasks: dict[str, Table], path: Path) -> None:
    figure = Figure((1 + 3 * len(tasks), 5.2), layout="constrained")
    for (errors, successes), (title, table) in zip(
        figure.subplots(2, len(tasks), squeeze=False).T, tasks.items(), strict=True
    ):
        for name in (name for name in _NAMES if name in table):
            low_mm, middle_mm, high_mm = table[name]["quartiles_mm_by_move"]
            errors.plot(middle_mm, ".-", color=_COLOURS[name], label=_NAMES[name])
            errors.fill_between(range(len(low_mm)), low_mm, high_mm, color=_COLOURS[name], alpha=0.15, lw=0)
            limits_mm = np.linspace(0, 40, 201)
            shares = [100 * within(table[name], limit_mm) / table["tasks"] for limit_mm in limits_mm]
            successes.plot(limits_mm, shares, color=_COLOURS[name])
        errors.axhline(table["ours"]["floor_mm"], color="grey", linestyle=":", label="A perfect match")
        errors.set(title=title, xlabel="Moves", yscale="log", ylim=(1.5, 500))
        errors.set_yticks(ticks := [2, 5, 10, 20, 50, 100, 200], map(str, ticks))
        errors.locator_params("x", integer=True)
        successes.set(xlabel="Threshold, mm", ylim=(-3, 103))
    figure.axes[0].set_ylabel("Chamfer distance, mm")
    figure.axes[len(tasks)].set_ylabel("Tasks within it, %")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(path, dpi=90)


def plot(folder: Path) -> None:
    _draw(_headline_tasks(), folder / "planning.png")
    _draw(
        {object.capitalize(): table for object, table in stored("gs_dynamics").items()},
        folder / "gs-dynamics.png",
    )
