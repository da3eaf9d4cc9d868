"""Reads the object's state in the last frame of a tracked episode."""

from pathlib import Path

import numpy as np

from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import EPISODE_FILE, Episode
from dyg2t_robot.episodes.tracks import TRACK_FILE, Tracks
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.files import read_manifest
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.body import Form
from dyg2t_robot.tracking.object_state import OBJECT_FILE, decode_last_state
from dyg2t_robot.tracking.rows import MEMORY_FILE
from dyg2t_robot.tracking.shape import Shape
from dyg2t_robot.tracking.state_recovery import fit_state_to_points, recover_state


def resolve_episode(directory: Path) -> Episode:
    """Accept an episode's directory, or a dataset that has exactly one episode."""
    if (directory / EPISODE_FILE).exists():
        return Episode(directory)
    if len(episodes := Dataset(directory).episodes()) == 1:
        return episodes[0]
    if episodes:
        raise BadInput(f"{directory} holds {len(episodes)} episodes; name one, such as {episodes[-1].folder}")
    raise BadInput(
        f"{directory} is a directory with no {EPISODE_FILE}; name a shape's file or a tracked episode, "
        "which `dyg2t-robot convert` and `dyg2t-robot track` make from RGB-D files"
    )


def read_last_state(episode: Episode, settings: Settings) -> Shape:
    directory = episode.folder
    if (object_name := _get_object_name(episode)) not in (None, settings.object):
        raise BadInput(
            f"{directory} shows a {object_name}, but the object is {settings.object}; check --object"
        )
    if not (path := directory / TRACK_FILE).exists():
        raise BadInput(
            f"{directory} is not tracked: it has no {TRACK_FILE}; run `dyg2t-robot track {directory}`"
        )
    with reading(path), np.load(path, allow_pickle=False) as file:
        tracks = Tracks.of(file, directory.name)
        if not tracks.valid[-1].all():
            raise BadInput(_describe_invalid_frame(directory, tracks, str(file.get("last_failure", ""))))
        state = decode_last_state(file)
    points_m = tracks.points[-1].astype(float)
    if state is None and tracks.given_rest is not None:
        rest_m = tracks.given_rest.astype(float)
        state = recover_state(points_m, rest_m, _read_start_form(directory), settings.track)
    if (state := state or fit_state_to_points(points_m, settings.track)) is None:
        raise BadInput(f"{path} stores no nodes, and no {settings.object} fits the points of its last frame")
    return state


def _get_object_name(episode: Episode) -> str | None:
    if (path := episode.folder / OBJECT_FILE).exists():
        return read_manifest(path).get("object")
    return episode.manifest.settings.get("object") or Dataset.of_episode(episode).manifest().get("object")


def _describe_invalid_frame(directory: Path, tracks: Tracks, failure_message: str) -> str:
    is_valid = tracks.valid.all(1)
    last_valid = (
        f"frame {np.flatnonzero(is_valid)[-1]} is the last valid one" if is_valid.any() else "none is valid"
    )
    return (
        f"{directory}: the last tracked frame, {len(is_valid) - 1}, is invalid ({last_valid}): "
        f"{failure_message or 'the tracker lost the object'}"
    )


def _read_start_form(directory: Path) -> Form | None:
    if not (path := directory / MEMORY_FILE).exists():
        return None
    with reading(path), np.load(path, allow_pickle=False) as file:
        return (
            Form(file["rest_m"], file["faces"], float(file["half_thickness_m"])) if "faces" in file else None
        )
