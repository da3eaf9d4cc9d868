"""Object-level dynamic temporal aggregation (DyG²T §3.2.2), and the alternatives of its ablations."""

import torch
from torch import nn

from dyg2t_robot.dynamics.spatial import Features
from dyg2t_robot.settings import ModelSettings

_FRAMES = ("oldest", "middle", "newest")


class TemporalAggregation(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        width, self._kind = settings.width, settings.temporal
        self._shifted = [i for i, name in enumerate(_FRAMES) if settings.align_to not in (name, "none")]
        if self._shifted:
            self.motion_align_net = nn.Linear(3 * width, 2 * width)
        if self._kind == "attention":
            self.score = nn.Sequential(nn.Linear(width, width // 4), nn.Tanh(), nn.Linear(width // 4, 1))
        elif self._kind == "lstm":
            self.lstm = nn.LSTM(width, width)
        elif self._kind == "concatenate":
            self.merge = nn.Linear(3 * width, width)

    def forward(self, *frames: Features) -> Features:
        """Align two of the three frames to the other (eq. 4-5), then attend over them (eq. 6-7)."""
        aligned = list(frames)
        if self._shifted:
            offsets = self.motion_align_net(torch.cat(frames, -1)).tanh().chunk(2, -1)
            for index, offset in zip(self._shifted, offsets, strict=True):
                aligned[index] = aligned[index] + offset
        if self._kind == "concatenate":
            return self.merge(torch.cat(aligned, -1))
        stacked = torch.stack(aligned)
        if self._kind == "attention":
            return (self.score(stacked).softmax(0) * stacked).sum(0)
        if self._kind == "lstm":
            return self.lstm(stacked.flatten(1, 2))[0][-1].view_as(frames[0])
        return stacked.mean(0) if self._kind == "mean" else stacked.amax(0)
