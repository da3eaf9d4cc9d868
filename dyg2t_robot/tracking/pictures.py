"""Shrinking, drawing and optical flow: by OpenCV and numba for numpy arrays, and in torch for tensors."""

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from dyg2t_robot.threads import each
from hardware import raster
from hardware.arrays import Array, beside

# Where each pixel went, whether it was found, and the mean difference between its two windows.
Flow = tuple[Array, Array, Array]

FLOW_WINDOW_PX = 16, 11  # Across and down. OpenCV is fastest on rows of eight values.
_FLOW_STEPS, _FLOW_SETTLED_PX = 8, 0.05
_LEAST_CONTRAST = 0.1024  # OpenCV's 1e-4, in grey levels squared.
_LIGHT_PX, _UNLIT = 17, 100
_NOTHING_M = 1e3


def sampled(image: Array, size: tuple[int, int]) -> Array:
    """The nearest pixels, for a width and a height."""
    if not isinstance(image, Tensor):
        return cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return functional.interpolate(image[None, None].float(), size[::-1], mode="nearest-exact")[0, 0].to(image)


def shrunk(rgb: Array, size: tuple[int, int]) -> Array:
    """The mean over each new pixel's area."""
    if not isinstance(rgb, Tensor):
        return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)

    def shares(old: int, new: int) -> Tensor:
        edges = torch.linspace(0, old, new + 1, device=rgb.device)[:, None]
        return (edges - torch.arange(old, device=rgb.device)).clamp(0, 1).diff(dim=0) * (new / old)

    planes = shares(len(rgb), size[1]) @ rgb.permute(2, 0, 1).float() @ shares(rgb.shape[1], size[0]).T
    return planes.permute(1, 2, 0).round().byte().contiguous()


def pasted(onto: Array, rgb: Array, mask: Array) -> Array:
    if isinstance(onto, Tensor):
        return rgb.where(mask[..., None], onto)
    return cv2.copyTo(rgb, mask.view(np.uint8), onto.copy())


def drawn(projected: Array, vertex_rgb: Array, faces: Array, backdrop: Array) -> tuple[Array, Array]:
    """The colour and depth of a mesh, as `hardware.raster.draw` gives them."""
    if isinstance(projected, Tensor):
        return _drawn_tensors(projected, vertex_rgb, faces, backdrop)
    rgb, depth_m = backdrop.copy(), np.full(backdrop.shape[:2], _NOTHING_M)
    raster.draw(projected, vertex_rgb, faces, rgb, depth_m)
    return rgb, depth_m


def _drawn_tensors(
    projected: Tensor, vertex_rgb: Tensor, faces: Tensor, backdrop: Tensor
) -> tuple[Tensor, Tensor]:
    """Tries every pixel in each triangle's box."""
    (height, width, _), corners = backdrop.shape, projected[faces]
    first = corners[..., :2].amin(1).ceil().clamp(min=0).long()
    last = corners[..., :2].amax(1).floor().minimum(beside(projected, [width - 1, height - 1])).long()
    sizes = (last - first + 1).clamp(min=0)
    counts = sizes.prod(1) * (corners[..., 2].amin(1) >= raster.NEAR_M)
    face = torch.repeat_interleave(counts)
    number, across = (
        torch.arange(len(face), device=face.device) - (counts.cumsum(0) - counts)[face],
        sizes[face, 0],
    )
    pixels, corners = first[face] + torch.stack([number % across, number // across], 1), corners[face]
    x, y = (corners[..., :2] - pixels[:, None]).unbind(-1)
    weights = (x * y.roll(-1, 1) - y * x.roll(-1, 1)).roll(-1, 1)
    weights = weights / weights.sum(1, keepdim=True)
    inside, weights = (weights >= -raster.ON_EDGE).all(1), weights / corners[..., 2]
    z_m, flat = (1 / weights.sum(1)).where(inside, 2 * _NOTHING_M), pixels[:, 1] * width + pixels[:, 0]
    depth_m = z_m.new_full((height * width,), _NOTHING_M).scatter_reduce_(0, flat, z_m, "amin")
    colours = z_m[:, None] * (weights[..., None] * vertex_rgb[faces[face]]).sum(1)
    # Those that lose write to a spare pixel.
    rgb = functional.pad(backdrop.view(-1, 3), (0, 0, 0, 1))
    rgb[flat.where(z_m == depth_m[flat], height * width)] = colours.byte()
    return rgb[:-1].view(height, width, 3), depth_m.view(height, width)


def flows(before: list[Array], after: list[Array], pixels: list[Array], levels: int) -> list[Flow]:
    """Lucas-Kanade flow in pairs of pictures, each divided by its local brightness, which shading changes."""
    if pixels and isinstance(pixels[0], Tensor):
        return _flows_tensors(before, after, pixels, levels)
    return each(lambda view: _flow(*view, levels), zip(before, after, pixels, strict=True))


def _flow(before: np.ndarray, after: np.ndarray, pixels: np.ndarray, levels: int) -> Flow:
    found, ok, unlike = cv2.calcOpticalFlowPyrLK(
        _unlit(before),
        _unlit(after),
        pixels.astype(np.float32),
        np.zeros(pixels.shape, np.float32),
        winSize=FLOW_WINDOW_PX,
        maxLevel=levels,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, _FLOW_STEPS, _FLOW_SETTLED_PX),
    )
    return np.nan_to_num(found.reshape(-1, 2)).astype(float), ok.ravel() > 0, unlike.ravel().astype(float)


def _unlit(rgb: np.ndarray) -> np.ndarray:
    light = cv2.blur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (_LIGHT_PX, _LIGHT_PX))
    return cv2.divide(rgb, cv2.cvtColor(light, cv2.COLOR_GRAY2RGB), scale=_UNLIT)


def _flows_tensors(
    before: list[Tensor], after: list[Tensor], pixels: list[Tensor], levels: int
) -> list[Flow]:
    """All views at once, grown to one size."""
    height, width = (max(rgb.shape[axis] for rgb in before) for axis in (0, 1))
    planes = torch.stack(
        [
            functional.pad(
                rgb.permute(2, 0, 1).float(), (0, width - rgb.shape[1], 0, height - len(rgb)), "replicate"
            )
            for rgb in before + after
        ]
    )
    grey = (planes * planes.new_tensor([0.299, 0.587, 0.114])[:, None, None]).sum(1, keepdim=True)
    light = functional.avg_pool2d(functional.pad(grey, (_LIGHT_PX // 2,) * 4, "reflect"), _LIGHT_PX, 1)
    pyramid = [(_UNLIT * planes / light.clamp(min=1)).clamp(max=255)]
    for _ in range(levels):
        pyramid.append(_halved(pyramid[-1]))
    starts = torch.nn.utils.rnn.pad_sequence(pixels, batch_first=True).float()
    shifts = torch.zeros_like(starts)
    for level in reversed(range(levels + 1)):
        shifts, ok, unlike = _aligned(pyramid[level], starts / 2**level, 2 * shifts)
    found, unlike = (starts + shifts).double(), unlike.double()
    return [
        (found[i, : len(given)], ok[i, : len(given)], unlike[i, : len(given)])
        for i, given in enumerate(pixels)
    ]


def _halved(planes: Tensor) -> Tensor:
    """Blurred by 1 4 6 4 1, which is four means of neighbours."""
    planes = functional.pad(planes, (2,) * 4, "replicate")
    for stride in (1, 1, 1, 2):
        planes = functional.avg_pool2d(planes, 2, stride)
    return planes


def _aligned(
    planes: Float[Tensor, "2*views 3 height width"], starts: Float[Tensor, "views n 2"], shifts: Tensor
) -> Flow:
    """One level of the pyramid. The earlier pictures come first."""
    before, after = planes.chunk(2)
    steps = (torch.arange(size, device=starts.device) - (size - 1) / 2 for size in FLOW_WINDOW_PX)
    scale = 2 / (starts.new_tensor(planes.shape[:1:-1]) - 1)
    grid = (starts[:, :, None] + torch.cartesian_prod(*steps)) * scale - 1

    def windows(images: Tensor, grid: Tensor) -> Tensor:
        return (
            functional.grid_sample(images, grid, padding_mode="border", align_corners=True)
            .transpose(1, 2)
            .flatten(2)
        )

    padded = functional.pad(before, (1,) * 4, "replicate")
    across, down = padded[..., 2:] - padded[..., :-2], padded[..., 2:, :] - padded[..., :-2, :]
    scharr = [
        (3 * (across[..., 2:, :] + across[..., :-2, :]) + 10 * across[..., 1:-1, :]) / 32,
        (3 * (down[..., 2:] + down[..., :-2]) + 10 * down[..., 1:-1]) / 32,
    ]
    wanted, dx, dy = windows(torch.cat([before, *scharr], 1), grid).chunk(3, 2)
    xx, xy, yy = ((first * second).sum(2, keepdim=True) for first, second in ((dx, dx), (dx, dy), (dy, dy)))
    ok = xx + yy - torch.hypot(xx - yy, 2 * xy) > 2 * _LEAST_CONTRAST * grid.shape[2]
    solver = (
        torch.stack([yy * dx - xy * dy, xx * dy - xy * dx], 2) / (xx * yy - xy**2).clamp(min=1e-6)[..., None]
    )
    moving = ok
    for _ in range(_FLOW_STEPS):
        step = moving * (
            solver * (wanted - windows(after, grid + (scale * shifts)[:, :, None]))[:, :, None]
        ).sum(3)
        shifts, moving = shifts + step, step.norm(dim=2, keepdim=True) > _FLOW_SETTLED_PX
    return shifts, ok[..., 0], (wanted - windows(after, grid + (scale * shifts)[:, :, None])).abs().mean(2)
