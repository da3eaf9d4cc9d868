"""Plug in a model of your own: key points near a tool go with it. It learns how near, and how much."""

from pathlib import Path

import torch

from dyg2t_robot.collect import collect
from dyg2t_robot.dynamics.kinds import register
from dyg2t_robot.dynamics.rollouts import Network, Step
from dyg2t_robot.evaluate import evaluate
from dyg2t_robot.settings import ModelSettings
from dyg2t_robot.train import train


class Follower(Network):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.reach, self.share = (torch.nn.Parameter(torch.zeros(())) for _ in range(2))

    def motion(self, step: Step) -> torch.Tensor:
        """How far each key point moves in this step: (batch, keys, 3), in metres."""
        apart_m = torch.cdist(step.keys_m, step.tools_m)
        return (self.share - apart_m / (0.08 * self.reach.exp())).exp() @ step.strides_m


register("follower", Follower)

Path("small.yaml").write_text("record: {images: false, moves_per_episode: 2}\ntrain: {steps: 100}")
data = collect(4, Path("pushes"), object="toy", config=Path("small.yaml"))
model = train(data, Path("follower"), kind="follower", config=Path("small.yaml"))
scores = evaluate(data, str(model))
