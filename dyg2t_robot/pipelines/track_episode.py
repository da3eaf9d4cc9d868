"""Tracks one recorded episode into its track file, object.json, Gaussians and masks."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from dyg2t_robot.console import say
from dyg2t_robot.episodes.appearance import AppearanceWriter
from dyg2t_robot.episodes.manifests import FrameEntry
from dyg2t_robot.episodes.recording import Episode
from dyg2t_robot.episodes.streams import array_stream
from dyg2t_robot.episodes.tracks import TRACK_FILE
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.parallel import Job
from dyg2t_robot.perception.text_segmentation import Prompter
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.failure import Failure
from dyg2t_robot.tracking.object_state import encode_last_state, select_measured_estimate, write_object_file
from dyg2t_robot.tracking.rows import MEMORY_FILE, track_constants, track_row
from dyg2t_robot.tracking.tracker import Tracker

_MAX_FAILED_PROMPT_COUNT = 3


def track_episode(
    episode: Episode,
    settings: Settings,
    prompter: Prompter | None,
    device: torch.device,
    output_directory: Path,
    start_frame: int = 0,
) -> Job:
    """Write each frame as it is tracked, from the first that shows the object. Lost frames are invalid.

    Yields progress, which sums to the number of moves.
    """
    frames, move_count = list(episode.read_frame_entries()), len(episode.moves())
    imported_arrays = _read_imported_arrays(episode, [entry for _, _, entry in frames])
    constants = track_constants(episode.calibration, settings)
    if not any(entry.arm for _, _, entry in frames):
        del constants["tool_radius"]
    if "tools" not in imported_arrays:
        # `convert` has checked its own cameras, and a rendered scene may be seen from below.
        _require_cameras_above_table(episode)
    tracker = _create_tracker(episode, settings, prompter, device)
    if start_frame:
        say(
            f"{episode.folder.name}: starting at frame {start_frame}, which has the first mask; "
            "with --prompt, the earlier frames are tracked too"
        )
    frame_count = failed_prompt_count = 0
    failures: list[Failure | None] = []
    appearance = measured = None
    with ExitStack() as stack:
        # The track file is closed last, because it marks the episode as done.
        add_row = stack.enter_context(array_stream(output_directory / TRACK_FILE, constants))
        for index in range(start_frame, len(frames)):
            yield move_count / (len(frames) - start_frame)
            observation = tracker.update(episode.read_snapshot(*frames[index]))
            if (estimate := observation.estimate) is None:
                if (failed_prompt_count := failed_prompt_count + tracker.prompts) >= _MAX_FAILED_PROMPT_COUNT:
                    break
                continue
            if "rest" in (row := track_row(observation)):
                constants.setdefault("rest", row.pop("rest"))
            add_row(**row | {key: rows[index] for key, rows in imported_arrays.items()})
            if estimate.gaussians is not None and estimate.gains is not None:
                appearance = appearance or stack.enter_context(
                    AppearanceWriter(output_directory, estimate.gaussians, estimate.gains)
                )
                appearance.add(estimate.gaussians, observation.foreground.labels)
            frame_count, last_observation = frame_count + 1, observation
            measured = select_measured_estimate(measured, observation)
            if not observation.found:
                failures.append(observation.failure)
        if measured is None:
            raise BadInput(f"{episode.folder}: {tracker.missing() if frames else 'its moves have no frames'}")
        constants.update(encode_last_state(last_observation))
        write_object_file(output_directory, measured, settings)
    if failures:
        say(f"{episode.folder.name}: {describe_lost_frames(failures, frame_count)}")


def describe_lost_frames(failures: list[Failure | None], frame_count: int) -> str:
    """Messages hold measured values, so frames are counted by cause before they are by message."""
    summary = f"the object is lost in {len(failures)} of {frame_count} frames"
    if not (explained := [failure for failure in failures if failure]):
        return summary
    ((cause, count),) = Counter(failure.cause for failure in explained).most_common(1)
    ((message, _),) = Counter(item.message for item in explained if item.cause == cause).most_common(1)
    return f"{summary}; in {count} the cause is {cause}: {message}"


def _read_imported_arrays(episode: Episode, entries: list[FrameEntry]) -> dict[str, np.ndarray]:
    """Return the per-frame arrays that an episode with no arm states gives by other means."""
    if any(entry.arm for entry in entries):
        return {}
    times_s = [min(entry.camera_times_s.values()) for entry in entries]
    if not (rises := np.diff(times_s) > 0).all():
        index = int(rises.argmin()) + 1
        raise BadInput(
            f"{episode.folder}: `camera_times_s` must rise, "
            f"but frame {index} is at {times_s[index]} s, after {times_s[index - 1]} s"
        )
    move_indices = np.array([entry.move for entry in entries])
    return episode.read_tool_arrays(times_s) | ({"move": move_indices} if (move_indices >= 0).any() else {})


def _require_cameras_above_table(episode: Episode) -> None:
    for name, camera in episode.calibration.cameras.items():
        if camera.pose[2, 3] <= 0:
            raise BadInput(
                f"{episode.folder}: {name} is under the table; are the poses inverted, or is z down?"
            )


def _create_tracker(
    episode: Episode, settings: Settings, prompter: Prompter | None, device: torch.device
) -> Tracker:
    tracker = Tracker(episode.calibration, settings, episode.has_depth(), prompter, device)
    if (path := episode.folder / MEMORY_FILE).exists():
        with reading(path), np.load(path) as memory:
            tracker.recall(dict(memory))
    return tracker
