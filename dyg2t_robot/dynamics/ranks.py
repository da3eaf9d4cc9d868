"""The processes of one training under `torchrun`. A plain run is one rank."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor

from dyg2t_robot.devices import pick_device
from dyg2t_robot.errors import BadInput


@dataclass(frozen=True)
class Ranks:
    """The first rank leads: it alone writes, and its clock counts."""

    index: int = 0
    count: int = 1

    @classmethod
    def joined(cls, device: str | None) -> tuple[Self, torch.device]:
        """This process's place, and its device."""
        where = pick_device(device if "LOCAL_RANK" not in os.environ else _own_device(device))
        if not dist.is_available() or not dist.is_torchelastic_launched():
            return cls(), where
        if where.type == "cuda":
            torch.cuda.set_device(where)
        if not dist.is_initialized():
            with _in_touch():
                dist.init_process_group("cpu:gloo,cuda:nccl" if where.type == "cuda" else "gloo")
            atexit.register(dist.destroy_process_group)
        return cls(dist.get_rank(), dist.get_world_size()), where

    @property
    def leads(self) -> bool:
        return self.index == 0

    def from_leader[T](self, act: Callable[[], T]) -> T:
        """Only the leader acts. Every rank gets its result, or its bad input."""
        if self.count == 1:
            return act()
        outcome: list[Any] = [None]
        if self.leads:
            try:
                outcome = [act()]
            except BadInput as error:
                outcome = [error]
        with _in_touch():
            dist.broadcast_object_list(outcome, device=torch.device("cpu"))
        if isinstance(outcome[0], BadInput):
            raise outcome[0]
        return outcome[0]

    def require_same(self, value: object, name: str) -> None:
        if self.count > 1:
            with _in_touch():
                dist.all_gather_object(values := [value] * self.count, value)
            if any(other != value for other in values):
                raise BadInput(f"the ranks differ in their {name}; give all the same files and flags")

    def add_up(self, parameters: Sequence[Tensor], loss: Tensor) -> Tensor:
        """Sums the gradients in place, and the loss. A parameter that no rank used keeps having none."""
        if self.count == 1:
            return loss
        parts = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        used = loss.new_tensor([p.grad is not None for p in parameters])
        flat = torch.cat([*(part.flatten() for part in parts), used, loss[None]])
        with _in_touch():
            dist.all_reduce(flat)
        *sums, used, loss = flat.split([*(part.numel() for part in parts), len(parts), 1])
        for parameter, total, users in zip(parameters, sums, used.tolist(), strict=True):
            parameter.grad = total.view_as(parameter) if users else None
        return loss[0]


ALONE = Ranks()


def _own_device(name: str | None) -> str | None:
    return f"cuda:{os.environ['LOCAL_RANK']}" if name == "cuda" else name


@contextmanager
def _in_touch() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        raise ConnectionError(f"lost another rank; run again to go on ({cause})") from error
