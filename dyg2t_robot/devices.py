"""Chooses where tensors live."""

import torch

from dyg2t_robot.errors import BadInput


def pick_device(name: str | None) -> torch.device:
    """The default is the CPU even where CUDA is available, because the CUDA path is not verified on a GPU."""
    try:
        return torch.zeros(1, device=name or "cpu").device
    except (RuntimeError, AssertionError) as error:
        raise BadInput(f"cannot use --device {name}: {str(error).splitlines()[0]}") from None
