"""What a point cloud or mesh file holds."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from hardware.settings import Points
from hardware.triangles import Faces


@dataclass(frozen=True)
class Geometry:
    """In the file's own unit and frame. Only Gaussians have opacities."""

    points: Points
    faces: Faces = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    opacity_logits: Float[np.ndarray, " points"] | None = None
