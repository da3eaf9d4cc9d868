"""The `collect` command."""

import sys
from contextlib import ExitStack
from pathlib import Path

from dyg2t_robot.cli import run
from dyg2t_robot.options import (
    Config,
    Device,
    Devices,
    Object,
    Prompt,
    RigFile,
    Scheduler,
    Seed,
    Workers,
    Yes,
    require_at_least,
)


def collect(
    moves: int,
    out: Path,
    prompt: Prompt = None,
    rig: RigFile = None,
    object: Object = "rope",
    config: Config = None,
    seed: Seed = 0,
    device: Device = None,
    devices: Devices = None,
    model: str | None = None,
    teleop: bool = False,
    yes: Yes = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> Path:
    """Let the robot explore by itself, and record episodes. Run again, it goes on where it stopped.

    Args:
        moves: How many moves the folder should hold in the end.
        out: The dataset's folder.
        model: Seek out the moves that this model is unsure of. A folder from `train`, or bundled:OBJECT.
        teleop: Make the moves yourself, at the keyboard.

    Returns:
        The dataset's folder.
    """
    from dyg2t_robot.config import load_settings
    from dyg2t_robot.console import say
    from dyg2t_robot.control import preflight
    from dyg2t_robot.control.collecting import fill, fill_by_hand, fill_simulated
    from dyg2t_robot.control.explorer import load_guide
    from dyg2t_robot.control.opening import open_rig, prompter_on
    from dyg2t_robot.episodes.dataset import Dataset
    from dyg2t_robot.errors import BadInput
    from dyg2t_robot.files import claim
    from dyg2t_robot.workers.attempts import salvage
    from dyg2t_robot.workers.spread import Spread

    require_at_least(moves=(moves, 1), seed=(seed, 0))
    settings = load_settings(object, config, rig)
    dataset, guide = Dataset(out), load_guide(model, settings, device) if model else None
    real = devices is None and settings.rig.real
    if (spread := Spread(workers, scheduler)) != Spread() and (real or devices or teleop):
        raise BadInput("--workers and --scheduler spread simulated episodes; a rig or --teleop is one place")
    with claim(dataset.folder), ExitStack() as stack:
        if real or devices:
            devices, _ = stack.enter_context(open_rig(devices, settings, seed, moves=True))
        else:
            say("Using the simulated cell.")
        prompter = prompter_on(devices, prompt, settings, device)
        dataset.begin(devices.name if devices else "sim", settings.rig.tool, settings, prompt)
        salvage(dataset.folder)
        if (left := moves - dataset.count_moves()) > 0:
            if devices and not devices.simulated:
                intent = (
                    "follow the keyboard"
                    if teleop
                    else f"make {left} move{'s' * (left > 1)} of its own choice"
                )
                preflight.confirm_motion(devices, settings, intent, yes, enable_arm=real)
            if teleop:
                fill_by_hand(dataset, moves, settings, seed, devices, prompter)
            elif devices:
                fill(dataset, moves, settings, seed, devices, prompter, guide)
            else:
                fill_simulated(dataset, moves, settings, seed, spread, prompt, model, device)
    say(f"{out} holds {dataset.count_moves()} moves.")
    return dataset.folder


if __name__ == "__main__":
    sys.exit(run(collect))
