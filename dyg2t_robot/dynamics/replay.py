"""Batched rollouts as CUDA graphs: one launch each, where a step alone would take hundreds."""

from dataclasses import dataclass, replace
from threading import Lock
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from dyg2t_robot.dynamics.rollouts import Network, Rollouts

# Batches are padded to a multiple of this, so that few graphs serve them all. Fewer rows are no faster.
_ROWS = 512


@dataclass(frozen=True)
class _Graph:
    start: Rollouts
    launches: torch.cuda.CUDAGraph
    ends: tuple[Tensor, Tensor]


_graphs: WeakKeyDictionary[Network, dict[object, _Graph]] = WeakKeyDictionary()
_in_use = Lock()


@torch.inference_mode()
def last_step(network: Network, start: Rollouts) -> tuple[Tensor, Tensor]:
    """The key points and their doubts at the end of `network.rollout`."""
    if not (start.steps.is_cuda and network.capturable):
        return _ends(network, start)
    rows, given = len(start.steps), start.tensors()
    padded = -(-rows // _ROWS) * _ROWS
    shapes = padded, *((name, part.shape[1:]) for name, part in given.items())
    with _in_use, torch.cuda.device(start.steps.device):
        graphs = _graphs.setdefault(network, {})
        if shapes not in graphs:
            # One graph runs at a time, so they can share their memory.
            pool = next((graph.launches.pool() for graph in graphs.values()), None)
            graphs[shapes] = _capture(network, start[torch.arange(padded) % rows], pool)
        graph = graphs[shapes]
        for name, part in graph.start.tensors().items():
            part[:rows] = given[name]
        graph.launches.replay()
        return graph.ends[0][:rows].clone(), graph.ends[1][:rows].clone()


def _ends(network: Network, start: Rollouts) -> tuple[Tensor, Tensor]:
    keys_m, doubts_m = network.rollout(start)
    return keys_m[:, -1], doubts_m[:, -1]


def _capture(network: Network, start: Rollouts, pool: object) -> _Graph:
    start = replace(start, **{name: part.contiguous() for name, part in start.tensors().items()})
    _ends(network, start)  # Libraries set themselves up at their first call, which a graph cannot hold.
    launches = torch.cuda.CUDAGraph()
    with torch.cuda.graph(launches, pool, capture_error_mode="thread_local"):  # type: ignore[arg-type]
        ends = _ends(network, start)
    return _Graph(start, launches, ends)
