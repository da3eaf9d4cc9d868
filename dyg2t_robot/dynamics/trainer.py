"""The optimisation of a network, and the checkpoint from which it resumes."""

import json
import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from dyg2t_robot.dynamics.batches import Batch, Batches
from dyg2t_robot.dynamics.curves import curves
from dyg2t_robot.dynamics.muon import Muon
from dyg2t_robot.dynamics.ranks import Ranks
from dyg2t_robot.dynamics.rollouts import Network
from dyg2t_robot.dynamics.store import WEIGHTS
from dyg2t_robot.errors import reading
from dyg2t_robot.files import write_bytes
from dyg2t_robot.settings import TrainSettings

CHECKPOINT = "checkpoint.safetensors"
_CHECKS = 20
_MAX_UNSAVED_S = 60.0
_WARM_UP = 0.03
_MIN_HIDDEN = 16
_DOUBT_WEIGHT = 0.02

Clock = Callable[[], float]


@dataclass
class History:
    steps: int = 0
    seconds: float = 0.0
    best_error_mm: float | None = None
    # Step, and the held-out key points' error in millimetres.
    curve: list[tuple[int, float]] = field(default_factory=list)


def multi_step_loss(network: Network, batch: Batch, squared: bool) -> Tensor:
    """Eq. 10: the error at every step of an open-loop rollout, with gradients through all of them."""
    start, future_m = batch
    taken = torch.arange(future_m.shape[1], device=future_m.device) < start.steps[:, None]
    predicted_m, doubt_m = (part[taken] for part in network.rollout(start))
    errors_m2 = (predicted_m - future_m[taken]).square().sum(-1)
    errors = errors_m2 / network.settings.step_m**2
    loss = (errors if squared else (errors + 1e-4).sqrt()).mean()
    if doubt_m.requires_grad:
        # This is least where the doubt is the mean error. Its weight keeps it out of the gradient's clipping.
        ratios = errors_m2.detach().sqrt() / doubt_m
        loss = loss + _DOUBT_WEIGHT * (ratios + doubt_m.log()).mean()
    return loss


@torch.no_grad()
def held_out_error_mm(network: Network, batches: list[Batch]) -> float:
    errors_m = [(network(start) - future_m)[:, -1].norm(dim=-1).mean(1) for start, future_m in batches]
    return 1000 * float(torch.cat(errors_m).mean())


def _optimisers(network: Network, settings: TrainSettings) -> list[torch.optim.Optimizer]:
    """Muon takes the hidden layers' matrices, which it trains in fewer steps; Adam takes the rest."""
    muon = settings.optimiser == "muon"
    hidden = [p for p in network.parameters() if muon and p.ndim == 2 and min(p.shape) >= _MIN_HIDDEN]
    others = [p for p in network.parameters() if not any(p is matrix for matrix in hidden)]
    adam: list[torch.optim.Optimizer] = (
        [torch.optim.Adam(others, betas=(0.9, 0.98), fused=True)] if others else []
    )
    return [*adam, Muon(hidden, settings.weight_decay)] if hidden else adam


class Trainer:
    def __init__(
        self,
        network: Network,
        settings: TrainSettings,
        folder: Path,
        minutes: float | None,
        clock: Clock,
        ranks: Ranks,
    ) -> None:
        """`minutes` are measured by `clock`."""
        self._clock, self._ranks = clock, ranks
        self._network, self._settings, self._folder, self._minutes = network, settings, folder, minutes
        self._optimisers, self._parameters = _optimisers(network, settings), list(network.parameters())
        self.history = History()
        # The other ranks need not see the leader's folder.
        if checkpoint := ranks.from_leader(self._stored):
            self._restore(*checkpoint)

    def done(self) -> float:
        """The share of the budget that is spent."""
        if not self._optimisers:
            return float(self.history.best_error_mm is not None)
        if self._minutes is None:
            return self.history.steps / self._settings.steps
        return self.history.seconds / (60 * self._minutes)

    def run(
        self, training: Batches, held_out: list[Batch], seed: int, advance: Callable[[float], None]
    ) -> None:
        leads = self._ranks.leads
        if not self._optimisers:  # A model of fixed rules is only scored.
            if leads:
                self._keep_if_best(held_out_error_mm(self._network, held_out))
                self._save()
            return
        advance(self.done())
        saved_s, losses, counted = self.history.seconds, torch.zeros(()), 0
        with curves(self._folder / "curves") if leads else nullcontext() as plot:
            while (before := self.done()) < 1:
                began_s = self._clock()
                # Seeding each step by its number makes a resumed run equal to an unbroken one.
                batch = training.draw(np.random.default_rng([seed, self.history.steps]))
                losses, counted = losses + self._step(batch, before), counted + 1
                self.history.steps += 1
                self.history.seconds += self._since(began_s)
                due = int(self.done() * _CHECKS) > int(before * _CHECKS)
                if due and plot:
                    self._keep_if_best(error_mm := held_out_error_mm(self._network, held_out))
                    loss = float(losses) / counted
                    plot(self.history.steps, {"held_out_error_mm": error_mm, "training_loss": loss})
                    losses, counted = torch.zeros(()), 0
                if leads and (due or self.history.seconds - saved_s > _MAX_UNSAVED_S):
                    self._save()
                    saved_s = self.history.seconds
                advance(self.done() - before)

    def _since(self, began_s: float) -> float:
        """By the leader's clock, so that all ranks take one rate and end at one step."""
        return self._ranks.from_leader(lambda: self._clock() - began_s)

    def _step(self, batch: Batch, done: float) -> Tensor:
        share = min((done + 1e-3) / _WARM_UP, 1.0, (1 - done) / 0.7 + 0.01)
        for parameter in self._parameters:
            parameter.grad = None
        (loss := self._own_loss(batch)).backward()
        loss = self._ranks.add_up(self._parameters, loss.detach())
        if math.isfinite(torch.nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True)):
            for optimiser in self._optimisers:
                optimiser.param_groups[0]["lr"] = share * self._settings.learning_rate
                optimiser.step()
        return loss

    def _own_loss(self, batch: Batch) -> Tensor:
        """This rank's part of the batch's loss, which is a mean over the steps of all rows."""
        (start, future_m), squared = batch, self._settings.loss == "squared"
        if self._ranks.count == 1:
            return multi_step_loss(self._network, batch, squared)
        rows = slice(self._ranks.index, None, self._ranks.count)
        weight = start.steps[rows].sum() / start.steps.sum()
        return weight * multi_step_loss(self._network, (start[rows], future_m[rows]), squared)

    def _keep_if_best(self, error_mm: float) -> None:
        self.history.curve.append((self.history.steps, round(error_mm, 3)))
        best_mm = self.history.best_error_mm
        if best_mm is None or math.isnan(best_mm) or error_mm < best_mm:
            self.history.best_error_mm = error_mm
            write_bytes(self._folder / WEIGHTS, save(self._network.state_dict()))

    def _save(self) -> None:
        tensors = {f"network/{name}": value for name, value in self._network.state_dict().items()}
        for owner, optimiser in enumerate(self._optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{owner}/{index}/{name}": value for name, value in state.items()}
        write_bytes(self._folder / CHECKPOINT, save(tensors, {"history": json.dumps(asdict(self.history))}))

    def _stored(self) -> tuple[History, dict[str, Tensor]] | None:
        if not (path := self._folder / CHECKPOINT).exists():
            return None
        with reading(path), safe_open(path, "pt") as file:
            return History(**json.loads(file.metadata()["history"])), load_file(path)

    def _restore(self, history: History, tensors: dict[str, Tensor]) -> None:
        with reading(self._folder / CHECKPOINT):
            self.history = history
            tree: dict[str, Any] = {}
            for key, value in tensors.items():
                *parents, name = key.split("/")
                reduce(lambda node, parent: node.setdefault(parent, {}), parents, tree)[name] = value
            self._network.load_state_dict(tree["network"])
            for owner, optimiser in enumerate(self._optimisers):
                state = {int(index): values for index, values in tree[str(owner)].items()}
                optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
