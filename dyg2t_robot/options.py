"""Flags that several commands share. Commands import the rest when they run, to keep --help quick."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tyro.conf import Suppress, arg

from dyg2t_robot.errors import BadInput

if TYPE_CHECKING:
    from dyg2t_robot.control.rig import Rig
else:
    Rig = Any

Object = Annotated[str, arg(help="The kind of object, which selects its preset.", metavar="rope|cloth|toy")]
Config = Annotated[
    Path | None, arg(help="A YAML file of settings to change, or a preset's name.", metavar="FILE")
]
RigFile = Annotated[
    Path | None, arg(help="The rig's description. Default: the simulated cell.", metavar="FILE")
]
Seed = Annotated[int, arg(help="The same seed repeats a simulated run.")]
Device = Annotated[str | None, arg(help="A torch device, such as cuda. Default: cpu.", metavar="NAME")]
Prompt = Annotated[
    str | None,
    arg(
        help="Pick the object out by this text; `none` uses geometry alone. Default on a real rig: its name.",
        metavar="TEXT",
    ),
]
Workers = Annotated[
    int | None,
    arg(help="Processes to spread episodes over. Default: one for each core, if that pays.", metavar="N"),
]
Scheduler = Annotated[
    str | None, arg(help="Spread episodes over this Dask cluster, on a trusted network.", metavar="ADDRESS")
]
Yes = Annotated[bool, arg(help="Move a real arm without asking first.")]
Units = Annotated[str, arg(metavar="m|cm|mm|in")]
Frame = Annotated[str, arg(metavar="FRAME")]
# From Python only: devices that are already open.
Devices = Annotated[Rig | None, Suppress]


def require_at_least(**bounded: tuple[float | None, float]) -> None:
    """Check flags given as `name=(value, lowest)`. None passes."""
    for name, (value, lowest) in bounded.items():
        if value is not None and not lowest <= value < math.inf:
            raise BadInput(f"--{name.replace('_', '-')} must be at least {lowest}, not {value}")
