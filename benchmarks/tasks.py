"""Runs planning tasks from camera input, and scores them by the simulator's truth."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, repeat
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import bootstrap

from benchmarks.learning import each_once
from benchmarks.rule import RulePolicy
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.loop import Loop
from dyg2t_robot.control.policy import MppiPolicy, Policy
from dyg2t_robot.control.run import Run
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.control.tasks import Task, goal_vertices
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.dynamics.store import load_model
from dyg2t_robot.goals.targets import goal_for
from dyg2t_robot.perception.clouds import chamfer_m
from hardware.errors import RigFault

Outcome = dict[str, Any]

# Training and tuning use seeds below 1000.
SEEDS = range(9000, 9030)
NEAR_MM = 20.0
_POINTS = 5000
_FALSE_BY_MM = 2.0


@dataclass(frozen=True)
class Case:
    object: str
    seed: int
    task: Task = "move"
    config: Path | None = None
    sim: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Method:
    """A baseline is `patient`: it is never stopped for lack of progress."""

    policy: Callable[..., Policy]
    model: str | None = None
    patient: bool = True


RULE = Method(RulePolicy)


def ours(model: str) -> Method:
    return Method(MppiPolicy, model, patient=False)


def attempt(method: Method, case: Case, moves: int, _: Path | None = None) -> Outcome:
    """The true errors before each move and after the last. A run that ends early stays as it is."""
    limits = {"max_moves": moves} | ({"patience": moves + 1} if method.patient else {})
    settings = load_settings(case.object, case.config, flags={"sim": case.sim, "plan": limits})
    layout, goal_m, rng = goal_vertices(settings, case.seed, case.task)
    target_m, ways_m = layout.specimen.surface(goal_m, _POINTS, rng), goal_m[layout.specimen.symmetries()]
    rig, truth = open_cell(settings, np.random.default_rng(case.seed))
    run, rows = Run(tool=settings.rig.tool), []

    def errors_mm() -> tuple[float, float]:
        pose_m = np.linalg.norm(ways_m - truth.vertices(), axis=-1).mean(1).min()
        return 1000 * chamfer_m(truth.surface(_POINTS), target_m), 1000 * float(pose_m)

    model = [load_model(method.model, "cpu")] if method.model else []
    policy = method.policy(*model, settings, np.random.default_rng([case.seed, 1]))
    loop = Loop(run, policy, settings, lambda shape: goal_for(target_m, shape))
    with Workcell(rig, settings.for_planning()) as workcell:
        try:
            for _step in loop.act(workcell):
                rows.append(errors_mm())
        except RigFault as error:
            print(f"seed {case.seed}: {error}")
    chamfer_mm, pose_mm = zip(*rows, *[errors_mm()] * (moves + 1 - len(rows)), strict=True)
    return {
        "status": run.status,
        "falsely": run.status == "reached"
        and chamfer_mm[-1] > 1000 * settings.plan.tolerance_m + _FALSE_BY_MM,
        "chamfer_mm": chamfer_mm,
        "pose_mm": pose_mm,
        # What a perfect match would score.
        "floor_mm": 1000 * chamfer_m(layout.specimen.surface(goal_m, _POINTS), target_m),
    }


def compare(
    scratch: Path, title: str, methods: Mapping[str, Method], cases: Sequence[Case], moves: int
) -> dict[str, list[Outcome]]:
    """Each method's outcome on each case."""
    trials = {
        f"{name}_{case.seed}": partial(attempt, method, case, moves)
        for name, method in methods.items()
        for case in cases
    }
    found = each_once(scratch, title, trials)
    return {name: [found[f"{name}_{case.seed}"] for case in cases] for name in methods}


def table(outcomes: Mapping[str, Sequence[Outcome]], chosen: Sequence[bool] | None = None) -> dict[str, Any]:
    """Of the `chosen` cases. The leads are the first method's over the second."""
    sides = {name: list(compress(side, chosen or repeat(True))) for name, side in outcomes.items()}
    first, second = sides.values()
    leads = {
        f"paired_lead_{name}": _lead(*([outcome[name][-1] for outcome in side] for side in (first, second)))
        for name in ("chamfer_mm", "pose_mm")
    }
    return {"tasks": len(first)} | {name: _summary(side) for name, side in sides.items()} | leads


def _summary(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    chamfer_mm, pose_mm, floor_mm = (
        np.array([outcome[name] for outcome in outcomes]) for name in ("chamfer_mm", "pose_mm", "floor_mm")
    )
    near = chamfer_mm <= NEAR_MM
    return {
        "quartiles_mm_by_move": np.percentile(chamfer_mm, [25, 50, 75], axis=0).tolist(),
        "last_mm": chamfer_mm[:, -1].tolist(),
        "above_floor_mm": np.median(chamfer_mm[:, -1] - floor_mm),
        "floor_mm": np.median(floor_mm),
        "pose_mm": np.median(pose_mm[:, -1]),
        "worst_pose_mm": pose_mm[:, -1].max(),
        # One that never gets there counts as if the next move had.
        "moves_to_near": np.where(near.any(1), near.argmax(1), near.shape[1]).tolist(),
        "statuses": Counter(outcome["status"] for outcome in outcomes),
        "false_reached": sum(outcome["falsely"] for outcome in outcomes),
    }


def _lead(ours_mm: Sequence[float], other_mm: Sequence[float]) -> dict[str, Any]:
    """The median of the paired differences, with its bootstrap interval."""
    lead_mm = np.subtract(other_mm, ours_mm)
    interval = bootstrap([lead_mm], np.median, method="percentile", random_state=0).confidence_interval
    return {"median": np.median(lead_mm), "interval_95": list(interval)}
