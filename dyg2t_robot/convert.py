"""The `convert` command."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro import MISSING
from tyro.conf import arg

from dyg2t_robot.cli import run
from dyg2t_robot.errors import BadInput
from dyg2t_robot.importers.formats import FORMATS
from dyg2t_robot.options import require_at_least

_MAX_TOOL_M = 1.0


def convert(
    source: Path,
    /,
    format: Annotated[str | None, arg(name="from", metavar="FORMAT")] = None,
    out: Path = MISSING,
    object: Annotated[str | None, arg(metavar="rope|cloth|toy")] = None,
    to: Literal["dynamic-3d-gaussians"] | None = None,
    pictures: bool = False,
    every: int = 1,
    points: int = 1000,
    fps: float | None = None,
    units: Literal["m", "cm", "mm"] | None = None,
    tool_length_m: float | None = None,
    tip_offset_m: float | None = None,
    hands: Literal[1, 2] | None = None,
) -> Path:
    """Import RGB-D files or another project's recordings, or export tracks and Gaussians.

    Args:
        source: One recording, or a folder of them.
        format: The layout to import: rgbd, gs-dynamics, pgnd, phystwin, dynamic-3d-gaussians or spring-gaus.
        out: A new folder.
        object: Selects the preset. Default: rope; toy for dynamic-3d-gaussians and spring-gaus.
        to: Export a dataset, an episode or a track file as that project's params.npz.
        pictures: Import the pictures, for `track`, even where the source has tracks of its own.
        every: Keep one frame in this many.
        points: Keep at most this many tracks of a recording.
        fps: The frame rate of rgbd with no times.csv, dynamic-3d-gaussians (both 30) and gs-dynamics (15).
        units: The unit of length, which dynamic-3d-gaussians does not store. Default: m.
        tool_length_m: From the flange to the tip, for gs-dynamics. Default: 0.17.
        tip_offset_m: How far to lower the tips of pgnd's clips, as its model.eef_t does. Default: 0.01.
        hands: How many hands a phystwin case shows. Default: found from their points.

    Returns:
        The new folder.
    """
    if (format is None) == (to is None):
        raise BadInput("give either --from FORMAT to import, or --to dynamic-3d-gaussians to export")
    own = {
        "fps": fps,
        "units": units,
        "tool_length_m": tool_length_m,
        "tip_offset_m": tip_offset_m,
        "hands": hands,
    }
    own = {name: value for name, value in own.items() if value is not None}
    source, out = Path(source), Path(out)
    if format is None:
        from dyg2t_robot.importers.exporting import export_params

        if own or object or pictures or (every, points) != (1, 1000):
            raise BadInput("--to exports every frame and point, and takes no flag but --out")
        export_params(source, out)
        return out
    require_at_least(every=(every, 1), points=(points, 5), fps=(fps, 0.01), tool_length_m=(tool_length_m, 0))
    _import(source, format, out, object, {"pictures": pictures, "every": every, "points": points}, own)
    return out


def _import(
    source: Path, format: str, out: Path, object: str | None, shared: dict[str, Any], own: dict[str, Any]
) -> None:
    from dyg2t_robot.config import load_settings
    from dyg2t_robot.importers.importing import import_recordings
    from dyg2t_robot.importers.source import Options

    if not (layout := FORMATS.get(format)):
        raise BadInput(f"cannot convert from {format}; the choices are {', '.join(FORMATS)}")
    for name, value in own.items():
        if name not in layout.flags:
            raise BadInput(f"--{name.replace('_', '-')} does not apply to --from {format}")
        if name.endswith("_m") and not abs(value) < _MAX_TOOL_M:
            raise BadInput(f"--{name.replace('_', '-')} is in metres, so {value} is too long")
    settings = load_settings(object or layout.object)
    shared |= {"is_fps_explicit": "fps" in own}
    own = {"fps": layout.fps, "unit_m": {"m": 1.0, "cm": 0.01, "mm": 0.001}[own.pop("units", "m")]} | own
    import_recordings(
        source, format, out, settings, Options(**shared, **own, grips=settings.move_kind == "grasp")
    )


if __name__ == "__main__":
    sys.exit(run(convert))
