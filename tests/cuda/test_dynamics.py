"""Training and planning on CUDA, against the CPU."""

import numpy as np
import pytest
import torch

from benchmarks.cuda import PUSHES
from benchmarks.scenes import Scene
from dyg2t_robot.config import OBJECTS
from dyg2t_robot.control.loop import Loop
from dyg2t_robot.control.policy import MppiPolicy
from dyg2t_robot.control.run import Run
from dyg2t_robot.dynamics import predictor, replay
from dyg2t_robot.dynamics.store import load_model
from dyg2t_robot.evaluate import evaluate
from dyg2t_robot.train import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def outcomes(problem, count, seed):
    points_m = problem.model.points(state := problem.model.start())
    moves = problem.space.propose(
        points_m.cpu().expand(count, -1, -1), None, torch.Generator().manual_seed(seed)
    )
    return [part.cpu() for part in problem.outcomes(state, points_m, moves.to(state))]


@pytest.mark.parametrize("object", OBJECTS)
def test_replayed_graphs_predict_and_score_as_the_cpu_does(object):
    scene, model = Scene.of(object, 1), load_model(f"bundled:{object}", "cuda")
    on_cuda, on_cpu = scene.problem(model), scene.problem(load_model(f"bundled:{object}", "cpu"))
    for seed, count in enumerate((200, 150, 1, 200)):
        (_, ours_m, costs_m), (_, plain_m, plain_costs_m) = (
            outcomes(p, count, seed) for p in (on_cuda, on_cpu)
        )
        # Rounding may tip a tie, such as which point a grasp takes.
        assert (ours_m - plain_m).norm(dim=-1).amax(1).quantile(0.9) < 1e-4
        assert torch.isclose(costs_m, plain_costs_m, atol=1e-4).float().mean() > 0.9
    assert replay._graphs[model.network]


@pytest.mark.parametrize("object", OBJECTS)
def test_a_rollout_never_waits_for_the_host(object, monkeypatch):
    model, starts = load_model(f"bundled:{object}", "cuda"), []
    monkeypatch.setattr(
        predictor, "last_step", lambda *given: starts.append(given) or replay.last_step(*given)
    )
    outcomes(Scene.of(object, 1).problem(model), 50, 0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        replayed_m, eager_m = replay.last_step(*starts[0])[0], model.network(starts[0][1])[:, -1]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.allclose(replayed_m, eager_m, atol=1e-5)


@pytest.mark.parametrize("object", OBJECTS)
def test_a_plan_on_cuda_gets_to_its_goal(object):
    scene = Scene.of(object, 2)
    policy = MppiPolicy(load_model(f"bundled:{object}", "cuda"), scene.settings, np.random.default_rng(0))
    list(Loop(run := Run(), policy, scene.settings, lambda _: scene.goal).imagine(scene.shape))
    assert run.chamfer_mm[-1] < 10 < run.chamfer_mm[0]


@pytest.mark.parametrize("kind", ["dyg2t", "gnn"])
def test_training_on_cuda_resumes_and_learns_as_on_the_cpu(kind, tmp_path):
    for device, steps in (("cuda", 30), ("cuda", 60), ("cpu", 30), ("cpu", 60)):
        (config := tmp_path / "steps.yaml").write_text(f"train: {{steps: {steps}}}")
        train(PUSHES, tmp_path / device, kind=kind, config=config, device=device)
    ours, plain = (evaluate(PUSHES, str(tmp_path / device), device=device) for device in ("cuda", "cpu"))
    assert ours["error_mm"] == pytest.approx(plain["error_mm"], rel=0.15)
    assert ours["error_mm"] < 0.8 * ours["still_error_mm"]
