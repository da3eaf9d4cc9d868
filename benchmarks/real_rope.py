"""Plans from a scan of a real rope, then replays the pushes on a simulated rope of its shape and size."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from dyg2t_robot.config import load_settings
from dyg2t_robot.control.rig import Rig
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.io.point_clouds import read_cloud
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.plan import plan
from dyg2t_robot.tracking.chain import Chain
from hardware.sim.layout import Layout
from hardware.sim.rope import Rope
from hardware.sim.truth import Truth
from hardware.transforms import unit
from hardware.tube import resample

_BACK_M = (0.0, 0.005, 0.01, 0.015, 0.02)


def measure(scratch: Path) -> dict[str, Any]:
    folder = Path(os.environ["DYG2T_TEST_DATA"]) / "real-rope"
    target, settings = folder / "target.ply", load_settings()
    planned = plan(target, start=folder / "start.ply", out=scratch / "planned")
    scanned, usual = planned.shapes[0], settings.sim.draw(np.random.default_rng(0))
    assert isinstance(scanned, Chain)
    assert isinstance(usual, Rope)
    rope = Rope(scanned.length_m, 2 * scanned.radius_m, usual.stiffness_pa, usual.friction)

    def twin() -> tuple[Rig, Truth]:
        return open_cell(
            settings, np.random.default_rng(0), Layout(rope, resample(scanned.nodes_m, rope.vertices))
        )

    def true_mm(truth: Truth) -> float:
        return 1000 * chamfer_m(truth.surface(5000), read_cloud(target))

    rig, truth = twin()
    replayed_mm, backed_off, refused = [true_mm(truth)], 0, 0
    with Workcell(rig, settings) as workcell:
        for decision in planned.decisions:
            # The guard sees depth noise beside the rope, which a scan lacks. Starting farther back on
            # the same line does not change what the push does.
            moves = np.repeat(decision.move[None], len(_BACK_M), axis=0)
            moves[:, 0] -= np.outer(_BACK_M, unit(decision.move[1] - decision.move[0]))
            allowed = workcell.sweep().feasible(moves)
            if allowed.any():
                chosen = moves[allowed.argmax()]
                workcell.move_chosen(lambda *_, move=chosen: move)
            backed_off += bool(allowed.any() and not allowed[0])
            refused += not allowed.any()
            replayed_mm.append(true_mm(truth))
    rig, truth = twin()
    closed = plan(target, out=scratch / "closed", devices=rig)
    return {
        "rope_mm": {"length": 1000 * rope.length_m, "thickness": 1000 * rope.thickness_m},
        "predicted_mm": planned.chamfer_mm,
        "replayed_mm": replayed_mm,
        "backed_off_in_replay": backed_off,
        "refused_in_replay": refused,
        "closed_loop": {"pushes": len(closed.decisions), "status": closed.status, "true_mm": true_mm(truth)},
    }
