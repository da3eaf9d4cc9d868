"""Training's own memory at one and ten times the data, under a limit that the larger dataset exceeds."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil

_FILES, _LIMIT_MB = (30, 300), 1000
# The limit counts the heap and every private mapping, but not files that are mapped for reading.
_LIMITED = f"""
import resource, runpy
resource.setrlimit(resource.RLIMIT_DATA, ({_LIMIT_MB} * 10**6,) * 2)
runpy.run_module("dyg2t_robot.train", run_name="__main__")
"""


def write_shoves(path: Path, seed: int, points: int, moves: int, frames: int) -> None:
    """A made-up track file: a rope that bulges where a tool shoves it. `frames` are those of one move."""
    rng = np.random.default_rng(seed)
    rest_m = rng.uniform([-0.22, -0.008, 0], [0.22, 0.008, 0.016], (points, 3))
    points_m, tools_m = [], []
    for x_m, reach_m in rng.uniform([-0.2, 0.03], [0.2, 0.15], (moves, 2)):
        bulge = np.exp(-(((rest_m[:, :1] - x_m) / 0.1) ** 2)) * [0, 1, 0]
        for gone_m in np.linspace(0, reach_m, frames):
            points_m.append(rest_m + gone_m * bulge)
            tools_m.append([[x_m, gone_m - 0.018, 0.005]])
    count = np.arange(moves * frames)
    np.savez(
        path, points=np.array(points_m, np.float32), tools=tools_m, times=count / 3, move=count // frames
    )


def _trained(data: Path, config: Path) -> dict[str, float]:
    flags = [data, "--out", data.with_name(f"{data.name}_model"), "--config", config, "--device", "cpu"]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with psutil.Popen(
        [sys.executable, "-c", _LIMITED, *flags], stdout=subprocess.DEVNULL, env=one_thread
    ) as run:
        peak = 0
        while run.status() != psutil.STATUS_ZOMBIE:
            memory = run.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
        cpu_s = sum(run.cpu_times()[:2])
    if run.wait():
        raise RuntimeError(f"training on {data} failed")
    return {
        "data_mb": sum(path.stat().st_size for path in data.iterdir()) / 1e6,
        "limit_mb": _LIMIT_MB,
        "peak_anonymous_mb": peak / 1e6,
        "cpu_seconds": cpu_s,
    }


def measure(scratch: Path) -> dict[str, Any]:
    results = {}
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        (config := Path(name) / "settings.yaml").write_text("train: {steps: 20}")
        for count in _FILES:
            (data := Path(name) / str(count)).mkdir()
            for seed in range(count):
                write_shoves(data / f"{seed}.npz", seed, 2000, 10, 20)
            results[str(count)] = _trained(data, config)
    return results
