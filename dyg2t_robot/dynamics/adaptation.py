"""Mends a model during a run, from the run's own moves."""

import time
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from dyg2t_robot.dynamics.batches import Batches
from dyg2t_robot.dynamics.evaluation import predictions
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.dynamics.trainer import multi_step_loss
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.settings import Settings

# Short rollouts from every frame get the most out of a few moves.
_TRAINING = {"batch": 8, "rollout_steps": 2, "samplings": 3}
_BETTER = 0.9  # The share of the given model's error that a change must get under.
_MEMORY = 0.8  # The weight of a move's errors, against those of the move after it.
_WRONG = 0.8  # The share of their bounds that errors must reach before the model counts as wrong.


class Adapter:
    """`model` is the one to plan with: the given one, or a copy that has predicted new moves better.

    A copy trains on each move only after it was tested on it, so that every test is on a move it never saw.
    """

    def __init__(self, model: Model, settings: Settings, rng: np.random.Generator) -> None:
        self.model = self._given = model
        self._budget, self._rng = settings.adapt, rng.spawn(1)[0]
        train = settings.train.model_copy(update=_TRAINING)
        self._settings = settings.model_copy(update={"model": model.settings, "train": train})
        self._pupil: tuple[Model, torch.optim.Adam] | None = None
        self.learnt_from: list[Tracks] = []
        self._surprise_m, self._tested_m = np.zeros(2), np.zeros(2)

    @property
    def adapted(self) -> bool:
        return self.model is not self._given

    def learn(self, tracks: Tracks) -> None:
        """`tracks` hold one move."""
        began_s = time.perf_counter()
        learns = self._budget.steps and list(self._given.network.parameters())
        if not learns or (found := next(predictions(self._given, tracks), None)) is None:
            return
        if self._pupil:
            errors_m = [next(predictions(self._pupil[0], tracks)).error_m, found.error_m]
            self._tested_m = _MEMORY * self._tested_m + errors_m
            better = self._tested_m[0] < (1 if self.adapted else _BETTER) * self._tested_m[1]
            self.model = self._copy(self._pupil[0], False) if better else self._given
        self.learnt_from.append(tracks)
        self._surprise_m = _MEMORY * self._surprise_m + [
            found.error_m,
            self._given.bound_m(found.doubt_m) or 0,
        ]
        if self.adapted or self._surprise_m[0] > _WRONG * self._surprise_m[1]:
            self._train(began_s + self._budget.seconds)

    def _copy(self, model: Model, to_train: bool) -> Model:
        return replace(model, network=deepcopy(model.network).requires_grad_(to_train))

    def _train(self, until_s: float) -> None:
        try:
            seed = int(self._rng.integers(2**31))
            batches = Batches(
                self.learnt_from, self._settings, self._settings.train.samplings, seed, self._given.device
            )
        except BadInput:  # No move has touched the object yet.
            return
        if self._pupil is None:
            pupil = self._copy(self._given, True)
            self._pupil = pupil, torch.optim.Adam(pupil.network.parameters(), betas=(0.8, 0.98), fused=True)
        network, adam = self._pupil[0].network, self._pupil[1]
        for step in range(self._budget.steps):
            if time.perf_counter() > until_s:
                break
            share = min(1, 2 - 2 * step / self._budget.steps)
            adam.param_groups[0]["lr"] = share * self._budget.learning_rate
            adam.zero_grad()
            multi_step_loss(network, batches.draw(self._rng), False).backward()
            if torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True).isfinite():
                adam.step()
