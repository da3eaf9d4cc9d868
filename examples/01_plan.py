"""Bend the simulated rope toward another rope's shape, with the bundled model."""

from pathlib import Path

from dyg2t_robot.goal import goal
from dyg2t_robot.plan import plan

run = plan(goal(Path("target.ply"), seed=1), max_moves=2, out=Path("run"))
print(f"{run.status}: from {run.chamfer_mm[0]:.0f} mm to {run.chamfer_mm[-1]:.0f} mm. See run/report.html.")
