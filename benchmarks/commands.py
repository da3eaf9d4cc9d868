"""Wall time, peak memory and disk of whole commands, start-up included."""

import json
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.stopwatch import timed
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.tasks import make_target
from dyg2t_robot.errors import BadInput
from dyg2t_robot.io.point_clouds import read_cloud, write_cloud
from dyg2t_robot.perception.clouds import chamfer_m


def _outcome(demo: Path) -> dict[str, Any]:
    result = json.loads((demo / "run" / "result.json").read_text())
    last_m = read_cloud(max((demo / "run" / "truth").glob("*.ply")))
    return {
        "status": result["status"],
        "pushes": len(result["moves"]),
        "true_mm": 1000 * chamfer_m(last_m, read_cloud(demo / "target.ply")),
        "disk_mb": sum(path.stat().st_size for path in demo.rglob("*")) / 1e6,
    }


def _decisions(run: Path) -> dict[str, float]:
    seconds = [move["decision_seconds"] for move in json.loads((run / "result.json").read_text())["moves"]]
    return {"pushes": len(seconds), "median_decision_s": median(seconds), "worst_decision_s": max(seconds)}


def on(scratch: Path, row: str) -> dict[str, Any]:
    with TemporaryDirectory(dir=scratch) as name:
        demo, run = Path(name, "demo"), Path(name, "run")
        match row:
            case "help":
                return timed("plan", "--help")
            case "first_demo":
                # An empty cache makes numba compile everything, as on a fresh machine.
                return timed("demo", "--out", demo, NUMBA_CACHE_DIR=f"{name}/numba") | _outcome(demo)
            case "ten_push_plan":
                write_cloud(target := Path(name, "target.ply"), make_target(load_settings(), 0))
                ten_pushes = "--max-moves", 10, "--tolerance-mm", 0, "--seed", 9300
                return timed("plan", "--target", target, *ten_pushes, "--out", run) | _decisions(run)
            case "from_scratch":
                return timed("demo", "--from-scratch", "--seed", 9301, "--out", demo) | _outcome(demo)
    raise BadInput(f"`commands` has no row {row}")


def measure(scratch: Path) -> dict[str, Any]:
    return {row: on(scratch, row) for row in ("help", "first_demo", "ten_push_plan", "from_scratch")}
