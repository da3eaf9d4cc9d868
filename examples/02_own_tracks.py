"""Learn from arrays of your own. These show a string of beads that a hand drags over a table."""

from pathlib import Path

import numpy as np

from dyg2t_robot.evaluate import evaluate
from dyg2t_robot.train import train

FRAMES, BEADS, LINK_M = 40, 12, 0.025
rng, data = np.random.default_rng(0), Path("beads")
data.mkdir()
for index in range(12):
    points_m = np.tile(np.outer(np.arange(BEADS), [-LINK_M, 0, 0]), (FRAMES, 1, 1))
    for frame, heading in enumerate(np.cumsum(rng.normal(0, 0.2, FRAMES - 1)), 1):
        points_m[frame, 0] = points_m[frame - 1, 0] + 0.008 * np.array([np.cos(heading), np.sin(heading), 0])
        for bead in range(1, BEADS):
            link_m = points_m[frame - 1, bead] - points_m[frame, bead - 1]
            points_m[frame, bead] = points_m[frame, bead - 1] + LINK_M * link_m / np.linalg.norm(link_m)
    points_m[10:13, 5] = np.nan  # a bead that no camera saw
    np.savez(
        data / f"{index}.npz",
        points=points_m,
        times=np.arange(FRAMES) / 30,
        tools=points_m[:, :1],
        grasped=True,
    )

Path("short.yaml").write_text("train: {steps: 40, batch: 8}")
model = train(data, Path("bead-model"), config=Path("short.yaml"))
scores = evaluate(data, str(model), horizon=10)
