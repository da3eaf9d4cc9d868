"""A stored run as a timeline. Earlier releases kept no steps, and the first kept no episodes either."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dyg2t_robot.control.progress import format_progress
from dyg2t_robot.control.steps import Step, read_steps
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.tracks import TRACK_FILE, Tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.settings import Settings
from dyg2t_robot.viewer.frames import Frames, path_of
from dyg2t_robot.viewer.moments import Choice, Moment, Timeline, Tracked
from hardware.settings import Points

RESULT_FILE = "result.json"


def run_timeline(folder: Path, result: dict[str, Any], settings: Settings) -> Timeline:
    """`result` is the content of result.json."""
    steps, episodes = read_steps(folder), Dataset(folder).episodes()
    recorded = [
        Frames(episode, Tracks.load(episode.folder / TRACK_FILE, episode.folder.name), settings.rig.fence)
        for episode in episodes
        if episode.moves()
    ]
    moments: list[Callable[[], Moment]] = []
    for index in range(len(result["moves"])):
        frames = recorded[index] if index < len(recorded) else None
        choice = _choice(result, index, steps, frames.choice(0) if frames else None)
        reads = (frames and frames.moments()) or [partial(Moment, "Before the move", choice.before)]
        moments += [partial(_with, choice, read) for read in reads]
        if index + 1 < len(steps):
            known = "observed" if frames else "predicted"
            moments.append(
                partial(Moment, f"After the move, as {known}", _tracked(steps[index + 1]), choice=choice)
            )
    if partial_move := result.get("partial_move"):
        frames = Frames.from_partial_move(episodes[-1], settings.rig.fence) if episodes else None
        moments += _create_partial_moments(partial_move, len(result["moves"]), steps, frames)
    moments = moments or [partial(Moment, "No move was made", _tracked(steps[0]) if steps else None)]
    goal_m = steps[0]["goal"] if steps else _target_m(folder, Path(result["target"]))
    notes = [ending(result["status"], result["reason"])]
    notes += [] if steps or recorded else ["This run kept no shapes; its report.html shows them."]
    notes += [f"Its target, {result['target']}, is no longer there."] if goal_m is None else []
    calibration = episodes[0].calibration if episodes else None
    timeline = Timeline(str(folder), settings, moments, calibration, goal_m, notes=tuple(notes))
    model = result["model"] if Path(result["model"]).is_dir() else None
    return replace(
        timeline, model=model, obstacles_m=steps[0]["obstacles"] if steps else timeline.obstacles_m
    )


def ending(status: str, reason: str) -> str:
    return f"{status.replace('_', ' ').capitalize()}: {reason}."


def describe(index: int, before_mm: float, predicted_mm: float, observed_mm: float | None) -> str:
    observed = "" if observed_mm is None else f", observed {observed_mm:.1f}"
    return f"Move {index + 1}, {before_mm:.1f} mm from the goal: predicted {predicted_mm:.1f}{observed}."


def describe_partial_move(index: int, move: dict[str, Any]) -> str:
    """`move` is the `partial_move` entry of result.json."""
    distance = "" if move["chamfer_mm"] is None else f", {move['chamfer_mm']:.1f} mm from the goal"
    return f"Move {index + 1} {format_progress(move['progress'])}{distance}."


def _create_partial_moments(
    move: dict[str, Any], index: int, steps: list[Step], frames: Frames | None
) -> list[Callable[[], Moment]]:
    """The prediction is of the complete move, so it is neither drawn nor scored."""
    choice = Choice(path_of(move), describe_partial_move(index, move))
    before = _tracked(steps[index]) if index < len(steps) else None
    reads = (frames and frames.moments()) or [partial(Moment, "Before the move", before)]
    if index + 1 < len(steps):
        after = steps[index + 1]
        choice = replace(choice, candidates=after["candidates"], costs_m=after["costs"])
        reads.append(partial(Moment, "After the stop, as observed", _tracked(after)))
    return [partial(_with, choice, read) for read in reads]


def _choice(result: dict[str, Any], index: int, steps: list[Step], recorded: Choice | None) -> Choice:
    move, chamfer_mm = result["moves"][index], result["chamfer_mm"]
    moved = recorded or (not steps and result["status"] != "planned")
    observed = moved and index + 1 < len(chamfer_mm)
    note = describe(
        index, chamfer_mm[index], move["predicted_chamfer_mm"], chamfer_mm[index + 1] if observed else None
    )
    if index + 1 >= len(steps):
        return replace(recorded, note=note) if recorded else Choice(path_of(move), note)
    after = steps[index + 1]
    observed_m = after["points"] if observed else None
    return Choice(
        path_of(move),
        note,
        _tracked(steps[index]),
        after["predicted"],
        observed_m,
        after["candidates"],
        after["costs"],
    )


def _tracked(step: Step) -> Tracked:
    return Tracked(step["points"].astype(float), step["rest"].astype(float))


def _with(choice: Choice, read: Callable[[], Moment]) -> Moment:
    return replace(read(), choice=choice)


def _target_m(folder: Path, target: Path) -> Points | None:
    """Where the run found it, or beside the run, as in a demo that was moved."""
    from dyg2t_robot.io.point_clouds import read_cloud  # Only a goal needs its readers.

    beside = [folder.resolve().parent / target.name] if (folder / "../demo.json").exists() else []
    for path in (*beside, target):
        with suppress(BadInput):
            return read_cloud(path)
    return None
