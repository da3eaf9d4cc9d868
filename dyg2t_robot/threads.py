"""Shares work that mostly runs in kernels among as many threads as torch uses."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import torch

from dyg2t_robot.parallel import SHARE


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor()


def in_parts[T](run: Callable[[int, int], T], count: int) -> list[T]:
    """The results of `run(first, end)`, which gains only while it releases the GIL."""
    parts = max(min(torch.get_num_threads(), SHARE.get(), count), 1)
    own, *others = pairwise(count * part // parts for part in range(parts + 1))
    waiting = [_helpers(os.getpid()).submit(run, *ends) for ends in others]
    return [run(*own), *(future.result() for future in waiting)]


def each[T, R](function: Callable[[T], R], items: Iterable[T], like: object = None) -> list[R]:
    """In order. Work on tensors, such as `like`, is all launches from Python, and stays in this thread."""
    listed = list(items)
    if isinstance(like, torch.Tensor):
        return list(map(function, listed))
    parts = in_parts(lambda first, end: list(map(function, listed[first:end])), len(listed))
    return [result for part in parts for result in part]
