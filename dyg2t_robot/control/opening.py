"""What every command that uses a rig does first."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dyg2t_robot.console import say
from dyg2t_robot.control import preflight
from dyg2t_robot.control.rig import Rig
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.devices import pick_device
from dyg2t_robot.gaussians.render import rendering_device
from dyg2t_robot.perception.text_segmentation import Prompter, prompter_for
from dyg2t_robot.settings import Settings
from hardware.sim.truth import Truth


@dataclass(frozen=True)
class Request:
    """What a command was asked to do with a rig. `intent` is None if nothing will move."""

    devices: Rig | None
    rig_file: Path | None
    seed: int
    prompt: str | None
    device: str | None
    intent: str | None
    yes: bool
    model_rig: str | None  # the rig whose data trained the model


@contextmanager
def open_workcell(request: Request, settings: Settings) -> Iterator[tuple[Workcell, Truth | None]]:
    with (
        open_rig(request.devices, settings, request.seed, request.intent is not None) as (rig, truth),
        create_workcell(request, rig, settings) as workcell,
    ):
        yield workcell, truth


def create_workcell(request: Request, rig: Rig, settings: Settings) -> Workcell:
    """A real rig moves only once the operator agrees. The workcell looks only after that."""
    prompter, device = (
        prompter_on(rig, request.prompt, settings, request.device),
        rendering_device(request.device),
    )
    if request.intent and not rig.simulated:
        preflight.confirm_motion(rig, settings, request.intent, request.yes, request.devices is None)
    return Workcell(rig, settings, prompter, device)


def is_real(devices: Rig | None, settings: Settings) -> bool:
    return not devices.simulated if devices else settings.rig.real


@contextmanager
def open_rig(
    devices: Rig | None, settings: Settings, seed: int, moves: bool
) -> Iterator[tuple[Rig, Truth | None]]:
    if devices is not None:
        yield preflight.check_devices(devices, settings, moves), None
    elif settings.rig.real:
        with preflight.open_checked(settings, moves) as rig:
            yield rig, None
    else:
        say("Using the simulated cell.")
        yield open_cell(settings, np.random.default_rng(seed))


def prompter_on(
    rig: Rig | None, prompt: str | None, settings: Settings, device: str | None
) -> Prompter | None:
    """On a real rig the object's name is the default prompt; in simulation, geometry is the default."""
    default = settings.object if rig and not rig.simulated else None
    return prompter_for(prompt, default, settings.prompt, pick_device(device))
