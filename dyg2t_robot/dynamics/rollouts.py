"""What every model is: something that takes one step, and so a batch of rollouts."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from dyg2t_robot.dynamics.skinning import Keys, Turning
from dyg2t_robot.dynamics.tools import Frame, Tools
from dyg2t_robot.settings import ModelSettings

HISTORY = 3
_SETTLING_M = 0.002


@dataclass(frozen=True)
class Rollouts:
    """What a batch of rollouts starts from. Row b takes `steps[b]` steps along its tools' path."""

    history_m: Float[Tensor, "batch 3 keys 3"]
    patches_m: Float[Tensor, "batch keys patch 3"]
    geodesic_m: Float[Tensor, "batch keys keys"]
    tools_m: Float[Tensor, "batch steps+1 tools 3"]
    held: Float[Tensor, "batch steps+1 tools"]
    tool_radius_m: Float[Tensor, "batch tools"]
    steps: Int[Tensor, " batch"]
    # Through the object, from the point that each tool holds.
    from_grasp_m: Float[Tensor, "batch keys tools"] | None = None
    # Each tool's turn in each step, as a rotation vector.
    turns_rad: Float[Tensor, "batch steps tools 3"] | None = None

    def tensors(self) -> dict[str, Tensor]:
        return {name: part for name, part in vars(self).items() if part is not None}

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return replace(self, **{name: part[rows] for name, part in self.tensors().items()})


@dataclass(frozen=True)
class Step:
    """One step of the rollouts that still run, in world coordinates."""

    start: Rollouts
    index: int
    history_m: list[Keys]  # three, the present last
    # Tensors, batch first, that the next step gets back. `doubt_m` is each key point's expected error.
    memory: dict[str, Tensor]
    # Anything else that all steps of the batch share.
    shared: dict[str, Any] = field(default_factory=dict)

    @property
    def keys_m(self) -> Keys:
        return self.history_m[-1]

    @property
    def tools_m(self) -> Tools:
        return self.start.tools_m[:, self.index]

    @property
    def strides_m(self) -> Tools:
        return self.start.tools_m[:, self.index + 1] - self.tools_m

    @property
    def turns_rad(self) -> Tools:
        turns_rad = self.start.turns_rad
        return torch.zeros_like(self.tools_m) if turns_rad is None else turns_rad[:, self.index]

    @property
    def held(self) -> Float[Tensor, "batch tools"]:
        """1 for each tool that holds the object as the step begins."""
        return self.start.held[:, self.index]

    def patches_m(self) -> Float[Tensor, "batch keys patch 3"]:
        """The raw points around each key point, skinned to where it is now."""
        start = self.start
        if self.index == 0:
            return start.patches_m
        return start.patches_m @ Turning(start.history_m[:, -1], start.geodesic_m)(self.keys_m).mT


class Network(nn.Module):
    """Subclass this, and write `motion`."""

    # Whether `motion` can run in a CUDA graph: it never waits for the device, nor copies from the host.
    capturable = False

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings

    def motion(self, step: Step) -> Keys:
        """How far each key point moves in this step, in metres."""
        raise NotImplementedError

    def forward(self, start: Rollouts) -> Float[Tensor, "batch steps keys 3"]:
        """The key points after each step. A row that has finished stays where it is."""
        return self.rollout(start)[0]

    def rollout(
        self, start: Rollouts
    ) -> tuple[Float[Tensor, "batch steps keys 3"], Float[Tensor, "batch steps keys"]]:
        """Also the error to expect of each key point, in metres; 0 for a model that does not estimate it."""
        steps = torch.arange(start.tools_m.shape[1] - 1, device=start.steps.device)
        taken = start.steps > steps[:, None]
        if taken.is_cuda:  # Counting the rows that still run would wait for the device.
            return self._stepped(start, taken, [len(start.steps)] * len(steps))
        # With the longest first, the rows that still run are always a leading slice.
        order = start.steps.argsort(descending=True, stable=True)
        keys_m, doubts_m = self._stepped(start[order], taken[:, order], taken.sum(1).tolist())
        return keys_m[back := order.argsort()], doubts_m[back]

    def _stepped(
        self, start: Rollouts, taken: Bool[Tensor, "steps batch"], computed: list[int]
    ) -> tuple[Tensor, Tensor]:
        """Each step is computed for so many of the first rows, and counts for those that take it."""
        history_m, latest_m = list(start.history_m.unbind(1)), start.history_m[:, -1]
        predicted, doubts, doubt_m = [], [], torch.zeros_like(latest_m[..., 0])
        memory, shared = {"doubt_m": doubt_m}, dict[str, Any]()
        for index, rows in enumerate(computed):
            if rows:
                history_m = [keys_m[:rows] for keys_m in history_m]
                memory = {name: kept[:rows] for name, kept in memory.items()}
                moved_m = history_m[-1] + self.motion(Step(start[:rows], index, history_m, memory, shared))
                if moved_m.is_cuda:
                    moved_m = moved_m.where(taken[index, :, None, None], latest_m)
                    memory["doubt_m"] = memory["doubt_m"].where(taken[index, :, None], doubt_m)
                history_m = [*history_m[1:], moved_m]
                latest_m = torch.cat([moved_m, latest_m[rows:]])
                doubt_m = torch.cat([memory["doubt_m"], doubt_m[rows:]])
            predicted.append(latest_m)
            doubts.append(doubt_m)
        return torch.stack(predicted, 1), torch.stack(doubts, 1)

    def frame(self, step: Step) -> Frame:
        if self.settings.frame == "world":
            return Frame.world(step.keys_m)
        return Frame.of_tool(step.keys_m, step.tools_m, step.strides_m)

    def velocities(self, step: Step, frame: Frame) -> Float[Tensor, "batch keys 6"]:
        """The last two steps' motion, scaled to about 1."""
        return frame.vectors(torch.stack(step.history_m, 2).diff(dim=2)).flatten(2) * (
            2 / self.settings.step_m
        )

    def reach_m(self, step: Step) -> Tensor | float:
        """The size of motion to expect of this step."""
        if self.settings.step_by == "time":
            return self.settings.step_m
        return step.strides_m.norm(dim=-1).amax(1)[:, None, None] + _SETTLING_M
