"""The `plan` command."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    Yes,
    require_at_least,
)

if TYPE_CHECKING:
    from dyg2t_robot.control.run import Run
else:
    Run = Any


def plan(
    target: Path,
    model: str | None = None,
    max_moves: int | None = None,
    tolerance_mm: float | None = None,
    out: Path | None = None,
    dry_run: bool = False,
    start: Path | None = None,
    prompt: Prompt = None,
    rig: RigFile = None,
    object: Object = "rope",
    config: Config = None,
    seed: Seed = 0,
    device: Device = None,
    devices: Devices = None,
    yes: Yes = False,
    target_units: Units = "m",
    target_frame: Frame = "world",
    target_centre: bool = False,
    start_units: Units = "m",
    start_frame: Frame = "world",
    start_centre: bool = False,
    view: bool = False,
    port: int = 0,
) -> Run:
    """Put the object into a target shape: observe, plan, move, repeat.

    Args:
        target: The shape, as points or a mesh: a PLY, PCD, XYZ, NPY, OBJ or STL file. Or a tracked
            episode's directory, meaning its last frame.
        model: A folder that `train` wrote, or bundled:OBJECT, which is the default except on a real rig.
        max_moves: Stop after this many moves. Default: plan.max_moves in the settings.
        tolerance_mm: The Chamfer distance that counts as reached. Default: plan.tolerance_m.
        out: A new folder for result.json and report.html. Default: out/run-DATE-TIME.
        dry_run: Observe and plan, but move nothing.
        start: Plan from such a file or episode of the object, with no rig.
        target_units: The target's unit of length.
        target_frame: world (z up from the table), z-down, y-up, the name of one of the rig's cameras,
            NAME:opengl for a file from RealSense Viewer, or any-camera, which also centres it.
        target_centre: Lay the target on the table in the middle of the workspace.
        start_units: As --target-units, for --start.
        start_frame: As --target-frame, for --start.
        start_centre: As --target-centre, for --start.
        view: Show the run in the browser, where each move waits for your approval and Stop halts the arm.
        port: The port of --view on 127.0.0.1. 0 takes any free one.

    Returns:
        The run, with its `status`, `reason`, `chamfer_mm`, `moves` and `partial_move`.
    """
    import numpy as np

    from dyg2t_robot.config import load_settings
    from dyg2t_robot.control.loop import Loop
    from dyg2t_robot.control.opening import Request, create_workcell, is_real, open_rig
    from dyg2t_robot.control.policy import MppiPolicy
    from dyg2t_robot.control.preflight import resolve_speeds
    from dyg2t_robot.control.run import Run
    from dyg2t_robot.dynamics.store import load_model
    from dyg2t_robot.files import require_unused
    from dyg2t_robot.goals.frames import camera_poses
    from dyg2t_robot.goals.placement import Mends
    from dyg2t_robot.goals.targets import goal_for
    from dyg2t_robot.pipelines.shape_inputs import read_start, read_target
    from dyg2t_robot.reports.run_folder import RunFolder

    require_at_least(max_moves=(max_moves, 1), tolerance_mm=(tolerance_mm, 0), seed=(seed, 0))
    flags: dict[str, Any] = {} if max_moves is None else {"max_moves": max_moves}
    if tolerance_mm is not None:
        flags |= {"tolerance_m": tolerance_mm / 1000, "pose_tolerance_m": None}
    settings = load_settings(object, config, rig, flags={"plan": flags})
    if model is None and start is None and is_real(devices, settings):
        raise BadInput(f"on a real rig, name the model: a folder that `train` wrote, or bundled:{object}")
    settings = settings.for_planning()
    cameras = camera_poses(settings, devices.calibration if devices else None)
    mends = Mends(target_units, target_frame, target_centre, "target", cameras)
    start_mends = Mends(start_units, start_frame, start_centre, "start", cameras)
    if start is None and start_mends.flags:
        raise BadInput(f"{start_mends.flags} needs --start")
    if port and not view:
        raise BadInput("--port needs --view")
    target_m = read_target(target, settings, mends)
    loaded = load_model(model or f"bundled:{object}", device)
    loaded.require(object=settings.object, tool=settings.rig.tool.model_dump())

    require_unused(out := Path(out or time.strftime("out/run-%Y%m%d-%H%M%S")))
    start_shape = None if start is None else read_start(start, settings, start_mends)
    intent = None if dry_run else f"make up to {settings.plan.max_moves} moves toward {target}"
    request = Request(devices, rig, seed, prompt, device, intent, yes, loaded.manifest["rig"])
    with ExitStack() as opened:
        # The speeds depend on the rig's name, so the rig is opened before anything is built from them.
        open_devices = truth = None
        if start_shape is None:
            open_devices, truth = opened.enter_context(open_rig(devices, settings, seed, not dry_run))
            settings = resolve_speeds(settings, open_devices, request.model_rig)
        result = Run(tool=settings.rig.tool)
        policy = MppiPolicy(loaded, settings, np.random.default_rng([seed, 1]))
        notes = {
            "target": str(target),
            "target_flags": mends.flags,
            "model": loaded.name,
            "rig": open_devices.name if open_devices else None,
            "seed": seed,
        }
        folder = RunFolder(out, result, settings, notes, policy.adapter)
        supervisor = None
        if view:
            from dyg2t_robot.viewer.live import supervising

            simulated = not is_real(devices, settings)
            supervisor = opened.enter_context(supervising(result, settings, loaded, out, port, simulated))
        loop = Loop(
            result, policy, settings, lambda shape: goal_for(target_m, shape, str(target)), supervisor
        )
        if start_shape is not None:
            folder.follow(loop.imagine(start_shape), None)
            return result
        assert open_devices is not None
        workcell = opened.enter_context(create_workcell(request, open_devices, settings))
        keep = None if dry_run else folder.keeper(workcell.rig_name, workcell.calibration, prompt)
        folder.follow(loop.rehearse(workcell) if dry_run else loop.act(workcell, keep), truth)
    return result


if __name__ == "__main__":
    sys.exit(run(plan))
