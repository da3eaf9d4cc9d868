"""Draws training batches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from dyg2t_robot.dynamics.cleaning import clean
from dyg2t_robot.dynamics.clips import Clip, cut
from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.dynamics.rollouts import HISTORY, Rollouts
from dyg2t_robot.dynamics.spill import Spill
from dyg2t_robot.dynamics.windows import KeyTracks, Window, collate
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.settings import Settings, TrainSettings

Batch = tuple[Rollouts, Tensor]

_STEP_SCALES = (0.7, 1.25)
_MAX_FIXED_WINDOWS = 600
_SHIFT_M = 0.05


class Batches:
    """Each file is kept with `samplings` sets of key points. A batch shares its number of them."""

    def __init__(
        self,
        files: Sequence[Tracks],
        settings: Settings,
        samplings: int,
        seed: int,
        device: torch.device,
        spill: Spill | None = None,
    ) -> None:
        """With a `spill`, memory holds only an index of the clips."""
        self._settings, self._device = settings, device
        rng = np.random.default_rng(seed)
        spread = settings.train.spacing_spread * (samplings > 1)
        by_size: dict[tuple[int, int], list[tuple[KeyTracks, Clip]]] = defaultdict(list)
        for tracks in (clean(file, settings.train) for file in files):
            clips = [
                clip.from_contact(tracks.points[clip.frames[0]])
                for clip in cut(tracks, settings.model.step_s)
                if not clip.fumbled
            ]
            clips = [clip for clip in clips if self._starts(clip, len(clip.steps(settings.model)))]
            clips = [spill.moved(clip) for clip in clips] if spill else clips
            for scale in rng.uniform(1 - spread, 1 + spread, samplings if clips else 0):
                keys = KeyPoints.choose(
                    tracks.rest, settings.model, scale, int(rng.integers(tracks.points.shape[1]))
                )
                key_tracks = KeyTracks.of(keys, tracks.points)
                key_tracks = spill.moved(key_tracks) if spill else key_tracks
                by_size[len(keys.geodesic_m), tracks.tools.shape[1]] += [(key_tracks, clip) for clip in clips]
        if not by_size:
            raise BadInput(
                f"{', '.join(file.name for file in files[:3])}: no motion to learn from or to score. "
                "A recording needs a move that touches the object and does not drop it, "
                f"or {HISTORY + 1} valid frames in a row"
            )
        self._groups = list(by_size.values())
        # A long clip is drawn as often as the short ones that it could be cut into.
        weights = [
            np.array([len(clip.frames) ** (not clip.from_rest) for _, clip in g]) for g in self._groups
        ]
        self._group_odds = _cumulative(np.array([each.sum() for each in weights]))
        self._clip_odds = [_cumulative(each) for each in weights]

    def _starts(self, clip: Clip, marks: int) -> range:
        """The steps from which a rollout may begin."""
        first = 0 if clip.from_rest else HISTORY - 1
        return range(first, min(max(first + 1, marks - self._settings.train.rollout_steps), marks - 1))

    def draw(self, rng: np.random.Generator) -> Batch:
        group = self._group_odds.searchsorted(rng.random(), "right")
        windows, by_time = [], self._settings.model.step_by == "time"
        for index in self._clip_odds[group].searchsorted(rng.random(self._settings.train.batch), "right"):
            key_tracks, clip = self._groups[group][index]
            phase = rng.random() if by_time and not clip.from_rest else 0.0
            steps = clip.steps(self._settings.model, rng.uniform(*_STEP_SCALES), phase)
            if not (starts := self._starts(clip, len(steps))):
                steps = clip.steps(self._settings.model)
                starts = self._starts(clip, len(steps))
            first = starts[rng.integers(len(starts))]
            windows.append(Window.at(key_tracks, clip, steps, first, self._settings.train.rollout_steps))
        batch = collate(windows, torch.device("cpu"))
        if self._settings.train.size_spread or self._settings.train.jitter_m:
            batch = _shaken(batch, self._settings.train, rng)
        # A tool's frame hides where a move is and which way it goes; any other must be shown them all.
        if by_time or self._settings.model.frame == "world":
            batch = _turned(batch, rng)
        if self._settings.train.noise_m:
            batch = _noisy(batch, self._settings.train.noise_m, rng)
        if self._settings.train.mirror and rng.random() < 0.5:
            batch = _mirrored(batch)
        return _sent(batch, self._device)

    def fixed(self) -> Iterator[Batch]:
        """The same windows every time, for scoring: whole moves, or consecutive stretches."""
        for group in self._groups:
            windows = []
            for key_tracks, clip in group:
                steps = clip.steps(self._settings.model)
                count = len(steps) if clip.from_rest else self._settings.train.rollout_steps
                windows += [
                    Window.at(key_tracks, clip, steps, s, count)
                    for s in self._starts(clip, len(steps))[::count]
                ]
            yield collate(windows[:: len(windows) // _MAX_FIXED_WINDOWS + 1], self._device)


def _cumulative(weights: np.ndarray) -> np.ndarray:
    """`rng.choice` would sum them again at each draw, in a time that grows with the dataset."""
    odds = (weights / weights.sum()).cumsum()
    return odds / odds[-1]


def _sent(batch: Batch, device: torch.device) -> Batch:
    """Only once it is finished, and without waiting for the device."""
    start, future_m = batch
    parts = {name: part.to(device, non_blocking=True) for name, part in start.tensors().items()}
    return replace(start, **parts), future_m.to(device, non_blocking=True)


def _shaken(batch: Batch, settings: TrainSettings, rng: np.random.Generator) -> Batch:
    start, future_m = batch
    rows, _, keys, _ = future_m.shape
    sizes = future_m.new_tensor(
        rng.uniform(1 - settings.size_spread, 1 + settings.size_spread, (rows, 1, 1, 1))
    )
    offsets_m = future_m.new_tensor(rng.normal(0, settings.jitter_m, (rows, 1, keys, 3)) * [1, 1, 0.3])
    assert start.from_grasp_m is not None
    shaken = replace(
        start,
        history_m=sizes * start.history_m + offsets_m,
        tools_m=sizes * start.tools_m,
        patches_m=sizes * start.patches_m,
        geodesic_m=sizes[..., 0] * start.geodesic_m,
        from_grasp_m=sizes[..., 0] * start.from_grasp_m,
    )
    return shaken, sizes * future_m + offsets_m


def _noisy(batch: Batch, noise_m: float, rng: np.random.Generator) -> Batch:
    """A random walk, as a rollout's own errors are."""
    start, future_m = batch
    walk_m = rng.normal(0, noise_m / HISTORY**0.5, start.history_m.shape).cumsum(1)
    return replace(start, history_m=start.history_m + future_m.new_tensor(walk_m)), future_m


def _turned(batch: Batch, rng: np.random.Generator) -> Batch:
    """Each row about the vertical, and a little aside (B.5)."""
    rows = len(batch[1])
    turns = Rotation.from_rotvec(rng.uniform(0, 2 * np.pi, (rows, 1)) * [0, 0, 1]).as_matrix()
    return _mapped(batch, turns, rng.uniform(-_SHIFT_M, _SHIFT_M, (rows, 3)) * [1, 1, 0])


def _mirrored(batch: Batch) -> Batch:
    return _mapped(batch, np.diag([1.0, -1.0, 1.0])[None], np.zeros((1, 3)))


def _mapped(
    batch: Batch, matrices: Float[np.ndarray, "rows 3 3"], shifts_m: Float[np.ndarray, "rows 3"]
) -> Batch:
    start, future_m = batch
    assert start.turns_rad is not None
    linear, shift_m = future_m.new_tensor(matrices).mT[:, None], future_m.new_tensor(shifts_m)[:, None, None]
    mapped = replace(
        start,
        history_m=start.history_m @ linear + shift_m,
        tools_m=start.tools_m @ linear + shift_m,
        patches_m=start.patches_m @ linear,
        # A mirror also reverses the sense of a turn.
        turns_rad=start.turns_rad @ linear * float(np.sign(np.linalg.det(matrices[0]))),
    )
    return mapped, future_m @ linear + shift_m
