"""Track error against the simulator's truth, over episodes of twenty pushes."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.trials import episodes_of, trial
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.collecting import record_episode
from dyg2t_robot.control.moves import feasible_in, push_space, seeded
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.dynamics.evaluation import means_of
from dyg2t_robot.episodes.recording import Episode
from dyg2t_robot.episodes.truth import TruthLog
from dyg2t_robot.tracking.shape import Shape
from hardware.sweep import Move, Sweep
from hardware.transforms import unit

_EPISODES, _PUSHES = 3, 20


def pushed_lengthwise(folder: Path, seed: int) -> Episode:
    """A rope of one colour, and pushes within 25° of its direction: only its ends show that it slides."""
    settings, rng = (
        load_settings(flags={"sim": {"plain_rope": True}}).without_gaussians(),
        np.random.default_rng(seed),
    )
    (rig, truth), space = open_cell(settings, rng), push_space(settings)

    def choose(chain: Shape, sweep: Sweep) -> Move:
        at, turn = rng.integers(len(chain.nodes_m), size=400), rng.uniform(-0.44, 0.44, (400, 1))
        along = unit(np.gradient(chain.nodes_m[:, :2], axis=0))[at] * rng.choice([-1, 1], (400, 1))
        shift_m = 0.05 * (np.cos(turn) * along + np.sin(turn) * along[:, ::-1] * [-1, 1])
        points_m = chain.surface(1000)
        footprint_m, aim_m = (
            torch.as_tensor(points_m[:, :2]).expand(400, -1, -1),
            torch.as_tensor(chain.nodes_m[at, :2]),
        )
        moves = space.through(footprint_m, aim_m, torch.as_tensor(shift_m), seeded(rng))
        inward = settings.rig.workspace.contains(moves[:, 1].numpy() + np.array([0, 0, 0.07]), -0.04)
        return moves[feasible_in(sweep, space, points_m)(moves) & torch.as_tensor(inward)][0].numpy()

    log = TruthLog(truth)
    with Workcell(rig, settings, on_capture=log.sample) as workcell:
        sum(record_episode(workcell, rig, folder, _PUSHES, settings, choose, log))
    return Episode(folder)


def measure(scratch: Path, seed: int = 9200) -> dict[str, Any]:
    usual = episodes_of(scratch / "usual", _EPISODES, _PUSHES, seed)
    family = episodes_of(
        scratch / "family",
        _EPISODES,
        _PUSHES,
        seed + 1,
        rope={"length_m": [0.35, 0.7], "thickness_m": [0.01, 0.035]},
    )
    plain = [pushed_lengthwise(scratch / f"plain_{index}", seed + index) for index in range(_EPISODES)]
    settings, no_depth = load_settings(), load_settings(flags={"masks": {"use_depth": False}})
    trial(usual[0], settings, frames=2)  # Compiles.
    cases = {
        "four_cameras": [trial(episode, settings) for episode in usual],
        "two_cameras": [
            trial(episode, settings, cameras=(i, (i + 2) % 4)) for i, episode in enumerate(usual)
        ],
        "one_camera": [trial(episode, settings, cameras=(i,)) for i, episode in enumerate(usual)],
        "ten_frames_hidden": [trial(episode, settings, hidden=range(30, 40)) for episode in usual],
        "no_depth": [trial(episode, no_depth) for episode in usual],
        "plain_rope_lengthwise": [trial(episode, settings) for episode in plain],
        "rope_family": [trial(episode, settings) for episode in family],
    }
    return {
        name: means_of(rows)
        | {f"worst_{key}": max(row[key] for row in rows) for key in ("error_mm", "last_frame_mm")}
        for name, rows in cases.items()
    }
