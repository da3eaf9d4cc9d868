"""The `goal` command."""

import sys
from itertools import count
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from dyg2t_robot.cli import run
from dyg2t_robot.errors import BadInput
from dyg2t_robot.options import (
    Config,
    Device,
    Devices,
    Frame,
    Object,
    Prompt,
    RigFile,
    Seed,
    Units,
    require_at_least,
)

File = Annotated[Path | None, arg(metavar="FILE")]


def goal(
    out: File = None,
    prompt: Prompt = None,
    rig: RigFile = None,
    object: Object = "rope",
    config: Config = None,
    seed: Seed = 0,
    device: Device = None,
    devices: Devices = None,
    shape: Annotated[str | None, arg(metavar="NAME")] = None,
    fold: Annotated[str | None, arg(metavar="SIDE")] = None,
    sketch: File = None,
    picture: File = None,
    move_mm: Annotated[tuple[float, float], arg(metavar="X Y")] = (0.0, 0.0),
    turn_deg: float = 0.0,
    start: Path | None = None,
    start_units: Units = "m",
    start_frame: Frame = "world",
    start_centre: bool = False,
) -> Path:
    """Make a target for `plan`: the object as the cameras see it now, or in another shape. Nothing moves.

    Args:
        out: A new PLY file. Its preview goes beside it, as NAME.preview.png.
        shape: For a rope: line, arc, circle, wave, zigzag, hairpin, spiral, square, triangle, heart, or one
            of the letters CDGIJLMNOPSUVWZ. For cloth: square, rectangle or triangle.
        fold: Fold this side or corner of a cloth onto the opposite one: left, right, top, bottom, top-left
            and so on, as the preview shows them; or just half or diagonal.
        sketch: What --picture wrote, with your drawing on it: a rope's line, a cloth's or a toy's outline,
            or a straight line to fold a cloth along.
        picture: Write a new PNG of the workspace from above, to draw on. It needs no --out.
        move_mm: Then move the shape: x is to the right in the preview, and y is up.
        turn_deg: Turn the shape anticlockwise about its middle, before that move.
        start: Take the object from a shape's file, or from the last frame of a tracked episode, with no rig.
        start_units: The unit of length of the --start file.
        start_frame: Its frame, as for `plan`.
        start_centre: Lay the object in the middle of the workspace first.

    Returns:
        The target's file; without `out`, the picture's.
    """
    from dyg2t_robot.config import load_settings
    from dyg2t_robot.console import say
    from dyg2t_robot.control.opening import Request, open_workcell
    from dyg2t_robot.goals.frames import camera_poses
    from dyg2t_robot.goals.placement import Mends
    from dyg2t_robot.goals.wishes import Wish
    from dyg2t_robot.io.point_clouds import READERS, write_cloud
    from dyg2t_robot.pipelines.shape_inputs import read_start_sight
    from dyg2t_robot.reports.sight import Sight, write_png

    require_at_least(seed=(seed, 0))
    out, picture = _new(out), _new(picture)
    if out and out.suffix.lower() in {*READERS, ".png", ".jpg"} - {".ply"}:
        raise BadInput(f"--out is written as PLY, so name it {out.with_suffix('.ply')}")
    if picture and picture.suffix.lower() != ".png":
        raise BadInput(f"--picture is written as PNG, so name it {picture.with_suffix('.png')}")
    settings = load_settings(object, config, rig).without_gaussians()
    wish = Wish(settings, shape, fold, sketch, move_mm, turn_deg)
    if not (written := out or (None if wish.changes else picture)):
        raise BadInput(
            "give --out FILE.ply for a target, or --picture FILE.png alone for a picture to draw on"
        )
    cameras = camera_poses(settings, devices.calibration if devices else None)
    start_mends = Mends(start_units, start_frame, start_centre, "start", cameras)
    if start is not None:
        if prompt is not None:
            raise BadInput("--prompt does not apply with --start, which opens no camera")
        sight = read_start_sight(Path(start), settings, start_mends)
    elif start_mends.flags:
        raise BadInput(f"{start_mends.flags} needs --start")
    else:
        request = Request(devices, rig, seed, prompt, device, intent=None, yes=False, model_rig=None)
        with open_workcell(request, settings) as (workcell, _):
            sight = Sight.of(workcell, settings)
    if out:
        points_m, what = sight.target(wish)
        preview = sight.overhead.preview(what[0].upper() + what[1:], points_m)
        write_cloud(out, points_m)
        write_png(preview_path := _preview_path(out), preview)
        say(f"{out}: {what}.\nPreview: {preview_path}")
    if picture:
        write_png(picture, sight.to_draw_on())
        say(f"Draw on {picture}. Then give `--sketch {picture} --out FILE.ply` in place of --picture.")
    return written


def _new(path: Path | None) -> Path | None:
    from dyg2t_robot.files import require_new

    if path is not None and (file := next((p for p in Path(path).parents if p.is_file()), None)):
        raise BadInput(f"cannot write {path}: {file} is a file, not a folder")
    return path and require_new(path)


def _preview_path(out: Path) -> Path:
    """The preview of a deleted target may still be there."""
    names = (out.with_name(f"{out.stem}.preview{f'-{number}' * (number > 1)}.png") for number in count(1))
    return next(path for path in names if not path.exists())


if __name__ == "__main__":
    sys.exit(run(goal))
