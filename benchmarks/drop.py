"""The paper's experiment on six bodies, and its Table 4's noisy input."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import falls
from benchmarks.ablations import SECONDS
from benchmarks.bodies import BODIES
from benchmarks.learning import Changes, Scores, each_once
from benchmarks.tuning import on_drops
from dyg2t_robot.config import load_settings
from dyg2t_robot.dynamics.evaluation import means_of
from dyg2t_robot.dynamics.kinds import register
from dyg2t_robot.dynamics.rollouts import Network, Step
from dyg2t_robot.dynamics.skinning import Keys

_NOISE_M = 0.002
METHODS: dict[str, tuple[str, Changes]] = {
    "ours": ("dyg2t", {}),
    "ours_without_springs": ("dyg2t", {"model": {"bounces": False}}),
    "paper": (
        "dyg2t",
        load_settings("toy", Path("paper")).model_dump(mode="json", include={"model", "train"}),
    ),
    "constant_velocity": ("constant_velocity", {}),
}


class ConstantVelocity(Network):
    def motion(self, step: Step) -> Keys:
        return step.keys_m - step.history_m[-2]


def _trial(*arguments: Any, **named: Any) -> Scores:
    register("constant_velocity", ConstantVelocity)  # in the process that runs the trial
    return falls.trial(*arguments, **named)


def on(scratch: Path, body: str, noise_m: float = 0.0) -> dict[str, Any]:
    methods = METHODS | {"gnn": ("gnn", on_drops(scratch)["chosen"])}
    trials = {
        name: partial(_trial, scratch, body, kind, changes, SECONDS, noise_m=noise_m)
        for name, (kind, changes) in methods.items()
        if not noise_m or name.startswith("ours")
    }
    return each_once(scratch, f"drop_{body}_{noise_m}", trials)


def measure(scratch: Path) -> dict[str, Any]:
    bodies = {body: on(scratch, body) for body in BODIES}
    return {
        "mean": {name: means_of([rows[name] for rows in bodies.values()]) for name in bodies["apple"]},
        "bodies": bodies,
        "two_materials_noisy": on(scratch, "two_materials", _NOISE_M),
    }
