"""The base class of the tracker's stages, and their result."""

from dataclasses import dataclass

import numpy as np
import torch

from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.gaussians.model import Gaussians
from dyg2t_robot.perception.clouds import thin
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.failure import Failure
from dyg2t_robot.tracking.fitting import fit
from dyg2t_robot.tracking.seeds import seed_gaussians
from dyg2t_robot.tracking.shape import Shape
from dyg2t_robot.tracking.targets import Gains, Target, cut_targets
from hardware.arrays import Array, beside
from hardware.pinhole import Pinhole
from hardware.settings import Points

_SEEDED_SHARE = 0.75


@dataclass(frozen=True)
class Estimate:
    """The object as last known: a lost one stays where it was."""

    points_m: Points
    confidence: float
    shape: Shape | None
    gaussians: Gaussians | None
    gains: Gains | None
    held: bool = False  # the closed fingers have the object, and have not missed or dropped it
    failure: Failure | None = None  # set when the confidence is low
    camera_offset_m: float = 0.0  # the largest shift between one camera's silhouette and the fit


class Stage:
    """What all stages share: the first frame's fit, and the tiles that later frames are compared on."""

    def __init__(
        self,
        cameras: dict[str, Pinhole],
        settings: Settings,
        has_depth: bool,
        device: torch.device,
        model: Array,
    ) -> None:
        """The Gaussians live on `device`. Frames and clouds will be arrays of `model`'s kind."""
        self._cameras, self._settings, self._has_depth = cameras, settings, has_depth
        self._device, self._model = device, model
        self._rng = np.random.default_rng(0)
        self._gains: Gains | None = None
        # Why the last `update` returned None, where the stage knows.
        self.detection_failure: Failure | None = None

    def update(self, snapshot: Snapshot, seen: Foreground) -> Estimate | None:
        """None until the object has been found."""
        raise NotImplementedError

    def locate(self, seen: Foreground) -> Points | None:
        """Roughly where the object is, with nothing remembered."""
        raise NotImplementedError

    def set_reference(self, foreground: Foreground) -> None:
        """Take the first frame as color alone segments it, which may miss a part that its mask had."""

    def memory(self) -> dict[str, np.ndarray]:
        """What another tracker needs to take over, where a first frame alone would not do."""
        return {}

    def recall(self, memory: dict[str, np.ndarray]) -> None:
        """Take over from the tracker whose memory this is."""

    def _targets(
        self, snapshot: Snapshot, seen: Foreground, gaussians: Gaussians, wide: bool
    ) -> list[Target]:
        near_m = beside(self._model, gaussians.means_m.double())
        return cut_targets(self._cameras, snapshot, seen.labels, near_m, wide, self._device)

    def _fit(
        self, seeds_m: Points, snapshot: Snapshot, seen: Foreground, position_rate_scale: float = 1.0
    ) -> tuple[Gaussians, Gains]:
        settings = self._settings.gaussians
        # A large object gets larger Gaussians, and leaves room to densify.
        while len(thinned_m := thin(seeds_m, settings.spacing_m)) > _SEEDED_SHARE * settings.max_count:
            settings = settings.model_copy(update={"spacing_m": 1.1 * settings.spacing_m})
        start = seed_gaussians(
            thinned_m, settings.spacing_m, self._cameras, snapshot, seen.on_host.labels, self._device
        )
        gains = torch.zeros(len(self._cameras), 3, device=self._device)
        gaussians, self._gains = fit(
            start, gains, self._targets(snapshot, seen, start, True), settings, self._rng, position_rate_scale
        )
        return gaussians, self._gains
