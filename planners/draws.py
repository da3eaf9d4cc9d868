"""Random numbers for move spaces. They are drawn on the CPU, so that a seed gives the same on any device."""

import torch
from torch import Generator, Tensor


def uniform(like: Tensor, low: float, high: float, generator: Generator) -> Tensor:
    """One number for each row of `like`."""
    return low + (high - low) * torch.rand(len(like), generator=generator).to(like)


def normal(like: Tensor, generator: Generator) -> Tensor:
    return torch.randn(like.shape, generator=generator).to(like)


def pick(weights: Tensor, generator: Generator) -> Tensor:
    """One column for each row, in proportion to its weight."""
    return torch.multinomial(weights.cpu(), 1, generator=generator)[:, 0]


def unit(vectors: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vectors, dim=-1)
