"""The `calibrate` command."""

import sys
from pathlib import Path
from typing import Any

from dyg2t_robot.cli import run
from dyg2t_robot.errors import BadInput
from dyg2t_robot.options import Config, Object, RigFile, Seed, Yes, require_at_least


def calibrate(
    rig: RigFile = None,
    print_board: Path | None = None,
    repeat: bool = False,
    photos: Path | None = None,
    poses: int = 16,
    out: Path | None = None,
    object: Object = "rope",
    config: Config = None,
    seed: Seed = 0,
    yes: Yes = False,
) -> Path:
    """Find where the cameras, the arm and the table are, and how long the tool is. You guide the arm by hand.

    Args:
        print_board: Only write the board into this new PDF file.
        repeat: After cameras moved: let the arm go slowly through the last calibration's poses by itself.
        photos: Use this folder of photos, and no devices.
        poses: How many poses to guide the arm to.
        out: A new folder. Default: the next number in the rig's calibration folder, where commands look.

    Returns:
        The folder with calibration.json and calibration.png; or the PDF file.
    """
    from calibration.board import pdf
    from calibration.first_guess import MIN_HELD_VIEWS
    from dyg2t_robot.calibrations import next_folder
    from dyg2t_robot.config import load_settings
    from dyg2t_robot.console import say
    from dyg2t_robot.control import calibrating
    from dyg2t_robot.episodes.photos import Photos
    from dyg2t_robot.files import claim, require_new, require_unused, write_bytes
    from hardware.errors import RigFault
    from hardware.extras import library

    require_at_least(poses=(poses, MIN_HELD_VIEWS), seed=(seed, 0))
    if sum(map(bool, (print_board, repeat, photos))) > 1:
        raise BadInput("give only one of --print-board, --repeat and --photos")
    settings = load_settings(object, config, rig)
    if print_board:
        write_bytes(path := require_new(print_board), pdf(settings.rig.board))
        say(f"Print {path} at actual size, and glue it to something stiff, flat and light.")
        return path
    taken = Photos.open(Path(photos)) if photos else None
    if not taken:
        library("open3d")  # Better to miss it now than after the poses.
    require_unused(folder := Path(out or next_folder(settings.rig)))
    with claim(folder):
        if not taken and settings.rig.real:
            taken = calibrating.photograph_real(settings.rig, folder, poses, repeat, yes)
        elif not taken:
            say("Using the simulated cell.")
            taken = calibrating.photograph_simulated(settings, folder, poses, repeat, seed)
        described = settings.rig.model_copy(update={"board": taken.board(settings.rig.board)})
        try:
            solution = calibrating.solve_photos(taken, described)
        except BadInput as error:
            kept = "" if photos else f". If a setting was wrong, mend it and add: --photos {taken.folder}"
            raise (RigFault if repeat else BadInput)(
                f"{error}{kept}"
            ) from None  # In a repeat, the arm moved.
        calibration = calibrating.save(solution, taken, described, folder)
    say("\n".join(_summary(solution.report, calibration.tool_length_m)))
    say(f"{folder} holds the calibration and its picture.")
    return folder


def _summary(report: dict[str, Any], tool_length_m: float | None) -> list[str]:
    lines = [f"View {name} does not fit the others, and is left out." for name in report["left_out"]]
    for name, camera in report["cameras"].items():
        depth_mm = camera["held_out_depth_mm"]
        depth = f", depth {depth_mm:.2f} mm at a scale of {camera['depth_scale']:.3f}" if depth_mm else ""
        lines.append(
            f"{name}: {camera['views']} views; held out, corners {camera['held_out_mm']:.2f} mm{depth}"
        )
    if tool_length_m:
        lines.append(
            f"The tool is {1000 * tool_length_m:.1f} mm long, the squares {report['square_mm']:.2f} mm."
        )
    return lines


if __name__ == "__main__":
    sys.exit(run(calibrate))
