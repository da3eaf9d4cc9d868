"""One rasteriser interface: gsplat for CUDA tensors, numba for the rest."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from dyg2t_robot.devices import pick_device
from dyg2t_robot.errors import BadInput
from dyg2t_robot.gaussians.compositing import composite, composite_backward
from dyg2t_robot.gaussians.model import Gaussians
from dyg2t_robot.gaussians.projection import Lens, project, project_backward
from dyg2t_robot.threads import each
from hardware.pinhole import Pinhole

# Red, green and blue over black; depth in metres, divided by alpha; and alpha.
Rendering = Float[Tensor, "height width 5"]


def rendering_device(name: str | None) -> torch.device:
    """gsplat compiles itself at its first CUDA call, which needs nvcc."""
    device = pick_device(name)
    if device.type == "cpu" or (device.type == "cuda" and shutil.which("nvcc")):
        return device
    raise BadInput(f"Gaussians render on cpu, or on cuda with the CUDA toolkit's nvcc on PATH; not {name}")


@dataclass(frozen=True)
class View:
    """A camera, and the part of its image to draw."""

    camera_from_world: Float[np.ndarray, "4 4"]
    lens: Lens
    rows: slice
    columns: slice

    @classmethod
    def of(cls, camera: Pinhole, rows: slice | None = None, columns: slice | None = None) -> Self:
        # OpenCV's pixel centres are whole numbers, and gsplat's are halves.
        lens = np.array([camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5, camera.width, camera.height])
        return cls(
            np.linalg.inv(camera.pose),
            lens,
            rows or slice(0, camera.height),
            columns or slice(0, camera.width),
        )


def render(gaussians: Gaussians, views: Sequence[View]) -> list[Rendering]:
    """Differentiable by everything in `gaussians`."""
    tensors = gaussians.means_m, gaussians.covariances_m2(), gaussians.opacities, gaussians.colours
    draw = _with_gsplat if gaussians.means_m.is_cuda else _WithNumba.apply
    return list(draw(views, *tensors)) if views else []


def _with_gsplat(
    views: Sequence[View], means_m: Tensor, covariances_m2: Tensor, opacities: Tensor, colours: Tensor
) -> list[Rendering]:
    """One call draws all the views, each moved to the corner of an image that has room for the largest."""
    from gsplat import rasterization

    sizes = [(view.rows.stop - view.rows.start, view.columns.stop - view.columns.start) for view in views]
    lenses = [
        [
            [view.lens[0], 0, view.lens[2] - view.columns.start],
            [0, view.lens[1], view.lens[3] - view.rows.start],
            [0, 0, 1],
        ]
        for view in views
    ]
    colour_and_depth, alpha, _ = rasterization(
        means_m,
        None,
        None,
        opacities,
        colours,
        means_m.new_tensor(np.array([view.camera_from_world for view in views])),
        means_m.new_tensor(lenses),
        max(width for _, width in sizes),
        max(height for height, _ in sizes),
        packed=False,
        render_mode="RGB+ED",
        covars=covariances_m2,
    )
    images = torch.cat([colour_and_depth, alpha], -1)
    return [image[:height, :width] for image, (height, width) in zip(images, sizes, strict=True)]


class _Drawing:
    """One view on the CPU, with what its gradient needs."""

    def __init__(self, view: View, arrays: Sequence[np.ndarray]) -> None:
        (means_m, covariances_m2, opacities, colours), rows, columns = arrays, view.rows, view.columns
        self.image = np.zeros((rows.stop - rows.start, columns.stop - columns.start, 5), means_m.dtype)
        self._geometry: Any = means_m, covariances_m2, view.camera_from_world, view.lens
        self._splats = splats = project(*self._geometry)
        order = splats[:, 5].argsort()
        self._blending = splats, order, opacities, colours, columns.start, rows.start, self.image
        self._stopped = composite(*self._blending)

    def gradients(self, d_image: Tensor) -> tuple[np.ndarray, ...]:
        d_splats, *d_appearance = composite_backward(*self._blending, self._stopped, d_image.numpy())
        arguments: Any = *self._geometry, self._splats, d_splats
        return *project_backward(*arguments), *d_appearance


class _WithNumba(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, views: Sequence[View], *tensors: Tensor) -> tuple[Rendering, ...]:
        arrays = [tensor.detach().contiguous().numpy() for tensor in tensors]
        context.drawings = each(lambda view: _Drawing(view, arrays), views)
        return tuple(torch.from_numpy(drawing.image) for drawing in context.drawings)

    @staticmethod
    def backward(context: Any, *d_images: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(context.drawings, map(Tensor.contiguous, d_images), strict=True)
        of_views = each(lambda pair: pair[0].gradients(pair[1]), pairs)
        return None, *(torch.from_numpy(sum(parts)) for parts in zip(*of_views, strict=True))
