"""A segmented snapshot."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from dyg2t_robot.perception.depth_view import DepthView
from dyg2t_robot.perception.labels import Labels
from hardware.arrays import Array, beside, on_host
from hardware.settings import Points


@dataclass(frozen=True)
class Foreground:
    """Each camera's labels and, with depth, its view and the visible surface of the object, `cloud_m`."""

    labels: dict[str, Labels]
    cloud_m: Points
    views: dict[str, DepthView] = field(default_factory=dict)
    # Cameras that have moved since the first frame. All their pixels are unknown.
    moved_cameras: tuple[str, ...] = ()

    @property
    def noise_m(self) -> float:
        """The standard deviation of a measured height, in the noisiest camera."""
        return max((view.noise.height_sigma_m for view in self.views.values()), default=0.0)

    @cached_property
    def on_host(self) -> "Foreground":
        return self._convert(on_host)

    def to_backend(self, like: Array) -> "Foreground":
        """Return the labels and the cloud as arrays of `like`'s library and device."""
        return self._convert(lambda array: beside(like, array))

    def _convert(self, convert: Callable[[Array], Array]) -> "Foreground":
        labels = {name: convert(image) for name, image in self.labels.items()}
        return replace(self, labels=labels, cloud_m=convert(self.cloud_m))
