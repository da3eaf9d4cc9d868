"""Whole moves a second, skinned and scored, beside the GNN at its published width; and whole decisions."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.scenes import Scene
from dyg2t_robot.config import OBJECTS
from dyg2t_robot.control.loop import Loop
from dyg2t_robot.control.policy import MppiPolicy
from dyg2t_robot.control.run import Run
from dyg2t_robot.dynamics.gnn import Gnn
from dyg2t_robot.dynamics.store import Model, load_model
from dyg2t_robot.dynamics.training import training_settings

_SEEDS = range(9000, 9005)


@torch.inference_mode()
def rollout_seconds(model: Model, scene: Scene, count: int) -> float:
    """For the planner's own proposals. They all meet the object, so none is skipped."""
    problem = scene.problem(model)
    points_m = problem.model.points(state := problem.model.start())
    many_m = points_m.expand(count, -1, -1)
    wanted_m = problem.cost.wanted(points_m).expand_as(many_m)
    moves = problem.space.propose(many_m, wanted_m, torch.Generator().manual_seed(0))
    # The first call compiles, and on CUDA it captures a graph for this many.
    problem.outcomes(state, points_m, moves if moves.is_cuda else moves[:1])[2].cpu()
    began_s = time.perf_counter()
    problem.outcomes(state, points_m, moves)[2].cpu()
    return time.perf_counter() - began_s


def rate(model: Model, scenes: list[Scene], count: int) -> float:
    return count * len(scenes) / sum(rollout_seconds(model, scene, count) for scene in scenes)


def decisions(model: Model, scenes: list[Scene]) -> dict[str, float]:
    """Each scene is planned to its end in the model's predictions, so that searches of every length count."""
    seconds = []
    for scene in scenes:
        policy = MppiPolicy(model, scene.settings, np.random.default_rng(0))
        loop = Loop(run := Run(), policy, scene.settings, lambda _, goal=scene.goal: goal)  # type: ignore[misc]
        list(loop.imagine(scene.shape))
        seconds.append(run.decision_seconds)
    timed = np.concatenate(seconds)[1:]  # The first compiles.
    return {"count": len(timed), "median_s": np.median(timed), "worst_s": timed.max()}


def wide_gnn(like: Model, step_m: float) -> Model:
    """Its speed does not depend on its weights, so it is not trained."""
    settings = training_settings("rope", "gnn", None).model
    settings = settings.model_copy(update={"width": 512, "step_by": "travel", "step_m": step_m})
    return replace(like, network=Gnn(settings).to(like.device).requires_grad_(False))


def scenes_of(object: str) -> list[Scene]:
    return [Scene.of(object, seed) for seed in _SEEDS]


def measure(scratch: Path) -> dict[str, Any]:
    result: dict[str, Any] = {"threads": torch.get_num_threads()}
    for object in OBJECTS:
        model, scenes = load_model(f"bundled:{object}", "cpu"), scenes_of(object)
        rates = {f"of_{count}": rate(model, scenes, count) for count in (200, 2000)}
        result[object] = {"per_s": rates, "decision": decisions(model, scenes)}
        if object == "rope":
            # The better of two batch sizes, since a small one stays in the cache.
            result["wide_gnn_per_s"] = {
                name: max(rate(wide_gnn(model, step_m), scenes, count) for count in (16, 64))
                for name, step_m in (("published_steps", 0.01), ("our_steps", model.settings.step_m))
            }
    return result
