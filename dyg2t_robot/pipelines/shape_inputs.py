"""Reads the start or the target of a plan from a shape's file or from a tracked episode."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.canvas import Canvas
from dyg2t_robot.goals.cloud_files import read_object, read_shape
from dyg2t_robot.goals.goal import TARGET_POINTS
from dyg2t_robot.goals.placement import Mends, Region
from dyg2t_robot.goals.tidying import Misplaced
from dyg2t_robot.pipelines.episode_state import read_last_state, resolve_episode
from dyg2t_robot.reports.overhead import table_photo
from dyg2t_robot.reports.sight import Sight
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.body import Body
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.shape import Shape
from hardware.settings import Points
from hardware.tube import resample


def read_start(path: Path, settings: Settings, mends: Mends) -> Shape:
    if not Path(path).is_dir():
        return read_object(path, settings, mends)
    return _read_episode(Path(path), settings, Region(settings.rig.fence, "fence"), mends)


def read_start_sight(path: Path, settings: Settings, mends: Mends) -> Sight:
    """Return the start from above, on the episode's last images if they show it at that position."""
    state, canvas = read_start(path, settings, mends), Canvas(settings.rig.workspace)
    photo = np.full((*canvas.size[::-1], 3), 255, np.uint8)
    if path.is_dir() and not mends.centre:
        episode = resolve_episode(path)
        if frames := list(episode.read_frame_entries()):
            photo = table_photo(
                canvas, episode.calibration.cameras, episode.read_snapshot(*frames[-1]).frames
            )
    return Sight.from_state(state, settings, photo)


def read_target(path: Path, settings: Settings, mends: Mends) -> Points:
    if not Path(path).is_dir():
        return read_shape(path, settings.rig.workspace, mends=mends)
    state = _read_episode(Path(path), settings, Region(settings.rig.workspace), mends)
    if isinstance(state, Chain):
        # The center line from tip to tip, which spares the goal a second fit of the surface.
        return resample(state.nodes_m, 2 * len(state.nodes_m), trim_m=-state.radius_m)
    return state.surface(TARGET_POINTS)


def _read_episode(directory: Path, settings: Settings, region: Region, mends: Mends) -> Shape:
    episode = resolve_episode(directory)
    if flags := replace(mends, centre=False).flags:
        raise BadInput(f"{flags} does not apply to {directory}: an episode is in metres, in the world frame")
    state = read_last_state(episode, settings)
    assert isinstance(state, Chain | Body)
    surface_m = state.surface(TARGET_POINTS)
    offset_m = (region.box.corners.mean(0) - (surface_m.min(0) + surface_m.max(0)) / 2) * [1, 1, 0]
    fault, centered_fault = (_find_region_fault(region, surface_m + shift_m) for shift_m in (0, offset_m))
    if mends.centre:
        state, fault = replace(state, nodes_m=state.nodes_m + offset_m), centered_fault
    if fault:
        advice = "" if centered_fault else f"; it fits with --{mends.role}-centre"
        raise BadInput(f"the {settings.object} in the last frame of {directory} {fault}{advice}")
    return state


def _find_region_fault(region: Region, points_m: Points) -> str | None:
    try:
        region.require_inside(points_m)
    except Misplaced as error:
        return str(error)
    return None
