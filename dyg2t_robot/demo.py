"""The `demo` command."""

import sys
from pathlib import Path
from typing import Literal

from dyg2t_robot.cli import run
from dyg2t_robot.collect import collect
from dyg2t_robot.options import Config, Device, Object, Seed, require_at_least
from dyg2t_robot.plan import Run, plan
from dyg2t_robot.track import track
from dyg2t_robot.train import train

# On 150 pushes of a rope, three times as many steps lower the model's error by only a tenth.
_STEPS_PER_MOVE = 7


def demo(
    out: Path,
    from_scratch: bool = False,
    moves: int = 150,
    object: Object = "rope",
    config: Config = None,
    seed: Seed = 0,
    device: Device = None,
    task: Literal["move", "fold", "diagonal-fold"] | None = None,
) -> Run:
    """Make a goal, and put a simulated object into it from camera images alone.

    Args:
        out: A folder for target.ply and the run. With --from-scratch, also for the data and the model.
        from_scratch: Collect, track and train first, in place of the bundled model. It resumes.
        moves: How many moves --from-scratch collects.
        task: Move and turn the object, or fold it in half. Default: a diagonal fold for cloth, else a move.

    Returns:
        The run, as from `plan`.
    """
    from dyg2t_robot.config import load_settings
    from dyg2t_robot.control.tasks import make_target
    from dyg2t_robot.files import begin_or_resume, claim, require_unused
    from dyg2t_robot.io.point_clouds import write_cloud

    require_at_least(moves=(moves, 2), seed=(seed, 0))
    out, settings, model = Path(out), load_settings(object, config), None
    with claim(out):
        require_unused(out / "run")
        begin_or_resume(
            out / "demo.json", {"seed": seed, "task": task, "settings": settings.model_dump(mode="json")}
        )
        if not (out / "target.ply").exists():
            write_cloud(
                out / "target.ply",
                make_target(settings, seed, task or ("diagonal-fold" if settings.sim.cloth else "move")),
            )
        if from_scratch:
            # Another seed, so that the object to be moved never lies as one in the data did.
            data = collect(moves, out / "data", object=object, config=config, seed=seed + 1)
            track(data, config=config, device=device)
            usual = load_settings(object).train.steps
            steps = min(_STEPS_PER_MOVE * moves, usual) if settings.train.steps == usual else None
            model = str(
                train(
                    data, out / "model", object=object, config=config, seed=seed, device=device, steps=steps
                )
            )
        return plan(
            out / "target.ply", model, out=out / "run", object=object, config=config, seed=seed, device=device
        )


if __name__ == "__main__":
    sys.exit(run(demo))
