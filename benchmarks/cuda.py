"""Rollouts, decisions and training on a GPU. With `cuda_tracking`, it is what `make cuda` measures."""

import time
from pathlib import Path
from statistics import median
from typing import Any

import torch

from benchmarks.rollouts import decisions, rollout_seconds, scenes_of
from dyg2t_robot.config import OBJECTS
from dyg2t_robot.dynamics.store import load_model
from dyg2t_robot.train import train

# Sixty pushes of the default rope, as the cameras tracked them.
PUSHES = Path(__file__).parent / "recorded" / "pushes"
_STEPS = 200


def _training_step_s(scratch: Path) -> float:
    (config := scratch / "steps.yaml").write_text(f"train: {{steps: {_STEPS}}}")
    folder = train(PUSHES, scratch / f"cuda-{time.time_ns()}", config=config, device="cuda")
    return load_model(folder).manifest["history"]["seconds"] / _STEPS


def measure(scratch: Path) -> dict[str, Any]:
    result: dict[str, Any] = {"device": torch.cuda.get_device_name(), "torch": str(torch.__version__)}
    for object in OBJECTS:
        model, scenes = load_model(f"bundled:{object}", "cuda"), scenes_of(object)
        seconds = [rollout_seconds(model, scene, 10_000) for scene in scenes]
        result[object] = {"ten_thousand_s": median(seconds), "decision": decisions(model, scenes)}
    return result | {"training_step_s": _training_step_s(scratch)}
