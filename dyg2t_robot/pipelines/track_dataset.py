"""Selects the episodes of a dataset to track, with their settings and prompt, and distributes them."""

from collections.abc import Callable
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

from dyg2t_robot.config import load_settings
from dyg2t_robot.console import progress, say
from dyg2t_robot.devices import pick_device
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import EPISODE_FILE, Episode
from dyg2t_robot.episodes.tracks import TRACK_FILE
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.files import claim
from dyg2t_robot.gaussians.render import rendering_device
from dyg2t_robot.parallel import Job, Task
from dyg2t_robot.perception.text_segmentation import Prompter, prompter_for
from dyg2t_robot.pipelines.track_episode import track_episode
from dyg2t_robot.settings import Settings
from dyg2t_robot.workers.attempts import new_files, salvage
from dyg2t_robot.workers.once import OncePerProcess
from dyg2t_robot.workers.spread import Spread, is_small


def track_dataset(
    path: Path, prompt: str | None, config: Path | None, device: str | None, spread: Spread
) -> int:
    """Track the episodes that have no track file, with the rig and the prompt of their collection.

    `path` is a dataset, or one of its episodes. Returns the number of episodes that were tracked.
    """
    dataset, episodes = _open_episodes(path)
    manifest = dataset.manifest()
    settings = _settings(manifest, {}, config)
    # A cluster's workers may have a device that this machine lacks.
    on_gpu = not spread.scheduler and rendering_device(device).type != "cpu"
    text = manifest["prompt"] if prompt is None else prompt
    prompter = OncePerProcess(partial(_prompter, text, settings, device))
    geometry_suffices = manifest["rig"] == "sim" and text is None and settings.masks.use_depth

    def find_start_frame(episode: Episode) -> int | None:
        """The frame at which the object is found with no prompt; None if a prompt is needed."""
        if prompt is not None:
            return None
        if geometry_suffices and episode.has_depth():
            return 0
        index = episode.find_first_masked_frame()
        return None if index and text is not None else index

    def create_task(episode: Episode, start_frame: int | None) -> Task:
        own = episode.manifest.own_settings
        suited, folder = _settings(manifest, own, config) if own else settings, episode.folder.absolute()
        write = partial(
            _track, folder, suited, prompter if start_frame is None else None, device, start_frame or 0
        )
        return partial(new_files, write, folder / TRACK_FILE) if spread.scheduler else partial(write, folder)

    with claim(dataset.folder):
        salvage(dataset.folder)
        pending = [e for e in episodes or dataset.episodes() if not (e.folder / TRACK_FILE).exists()]
        for episode in pending:
            if not episode.moves():
                say(f"Skipped {episode.folder}: it has no move_0000 directory.")
        start_frames = {episode: find_start_frame(episode) for episode in pending if episode.moves()}
        moves = sum(len(episode.moves()) for episode in start_frames)
        # Threads share one copy of the networks, and one CUDA context.
        shared = on_gpu or (not spread.scheduler and None in start_frames.values() and prompter() is not None)
        with progress("Tracking", moves) as advance:
            spread.run(
                list(starmap(create_task, start_frames.items())),
                advance,
                dataset.folder,
                shared or is_small(moves, len(start_frames)),
            )
        salvage(dataset.folder)
    return len(start_frames)


def _open_episodes(path: Path) -> tuple[Dataset, list[Episode]]:
    """Return the dataset, and the episode if `path` names one."""
    if not path.exists():
        raise BadInput(f"{path} does not exist")
    episodes = [Episode(path)] if (path / EPISODE_FILE).exists() else []
    dataset = Dataset.of_episode(episodes[0]) if episodes else Dataset(path)
    if not dataset.manifest():
        cause = (
            f"{path} is an episode, but {dataset.folder}"
            if episodes
            else f"{path} has no {EPISODE_FILE}, and"
        )
        raise BadInput(f"{cause} has no dataset.json; `collect` and `convert` write both files")
    for directory in dataset.folder.glob("episode_[0-9]*/") if not episodes else ():
        if not (directory / EPISODE_FILE).exists():
            say(f"Skipped {directory}: it has no {EPISODE_FILE}.")
    return dataset, episodes


def _prompter(text: str | None, settings: Settings, device: str | None) -> Prompter | None:
    return prompter_for(text, settings.object, settings.prompt, pick_device(device))


def _track(
    folder: Path,
    settings: Settings,
    prompter: Callable[[], Prompter | None] | None,
    device: str | None,
    start_frame: int,
    into: Path,
) -> Job:
    return track_episode(
        Episode(folder),
        settings,
        prompter() if prompter else None,
        rendering_device(device),
        into,
        start_frame,
    )


def _settings(manifest: dict[str, Any], own: dict[str, Any], config: Path | None) -> Settings:
    """`own` holds an episode's settings, which lie between the dataset's and the user's."""
    recorded = manifest["settings"]
    with reading("`settings` of dataset.json"):
        stored = own | {key: recorded.get(key, {}) | own.get(key, {}) for key in ("rig", "prompt")}
        clutter = {key: value for key, value in recorded.get("masks", {}).items() if key == "expect_clutter"}
    return load_settings(
        manifest["object"], config, stored=stored | {"masks": clutter | own.get("masks", {})}
    )
