"""One moment's images, cut into the tiles near the object, and the terms that compare Gaussians with them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.gaussians.model import Gaussians
from dyg2t_robot.gaussians.render import View, render
from dyg2t_robot.perception.images import dilated, distances_px
from dyg2t_robot.perception.labels import BACKGROUND, OBJECT, UNKNOWN, Labels
from dyg2t_robot.settings import GaussianSettings
from dyg2t_robot.threads import each
from hardware.arrays import beside, cast, library, on_host, rows_of
from hardware.pinhole import Pinhole
from hardware.protocols import Frame
from hardware.settings import Points

# The log of each camera's gain in red, green and blue.
Gains = Float[Tensor, "cameras 3"]
Tiles = Float[Tensor, "tiles 64 5"]

_TILE = 8  # Also SSIM's window.
_SLACK_PX = 4
_DEPTH_OUTLIER_M = 0.01
_SSIM_FLOORS = 0.01**2, 0.03**2
_LEAST_ERROR = 0.02  # L1 has no curvature of its own; it counts as a parabola through the usual error.


@dataclass(frozen=True)
class Target:
    """One camera. Tiles hold what a rendering does; `known` says which values count."""

    index: int
    view: View
    pixels: Int[Tensor, " tiles*64"]
    wanted: Tiles
    known: Tiles
    off_object_px: Float[Tensor, "1 1 height width"]
    grid_from_world: Float[Tensor, "3 4"]
    projection: Float[Tensor, "3 4"]
    centres_px: Float[Tensor, "tiles 2"]

    def scale_weight(self, weight: float) -> Self:
        """Multiplies this camera's residuals by `weight`."""
        return replace(self, known=weight * self.known, off_object_px=weight * self.off_object_px)

    @classmethod
    def cut(
        cls,
        index: int,
        camera: Pinhole,
        frame: Frame,
        labels: Labels,
        near_m: Points,
        wide: bool,
        device: torch.device,
    ) -> Self | None:
        """The tiles around `near_m`; if `wide`, also those of the whole mask, and a border. None if none."""
        xp, tiles = library(labels), np.argwhere(on_host(_tiles_near(camera, labels, near_m, wide)))
        if not len(tiles):
            return None
        (top, left), (down, across) = (
            (_TILE * tiles.min(0)).tolist(),
            (_TILE * (np.ptp(tiles, 0) + 1)).tolist(),
        )
        rows, columns = slice(top, top + down), slice(left, left + across)
        within = beside(labels, np.divmod(np.arange(_TILE**2), _TILE))
        row, column = beside(labels, _TILE * tiles.T)[..., None] + within[:, None]
        label, depth, rgb = (
            rows_of(image.reshape(camera.height * camera.width, -1), row * camera.width + column)
            for image in (labels, frame.depth, frame.rgb)
        )
        depth_m = cast(depth, "float32") * camera.depth_unit_m
        wanted = xp.concatenate([cast(rgb, "float32") / 255, depth_m, xp.ones_like(depth_m)], -1)
        wanted *= label == OBJECT
        known = xp.tile(label != UNKNOWN, (1, 1, 5))
        known[..., 3] = wanted[..., 3] > 0
        off_px = distances_px(labels[rows, columns] == BACKGROUND).clip(max=camera.width)
        view = View.of(camera, rows, columns)
        fx, fy, cx, cy = view.lens[:4]
        grid = [
            [2 * fx / across, 0, 2 * (cx - left) / across - 1],
            [0, 2 * fy / down, 2 * (cy - top) / down - 1],
            [0, 0, 1],
        ]
        geometry = grid @ view.camera_from_world[:3], camera.projection, _TILE * (tiles[:, ::-1] + 0.5) - 0.5
        pixels = torch.as_tensor(((row - top) * across + column - left).ravel(), device=device)
        tensors: Any = (
            torch.as_tensor(array, dtype=torch.float32, device=device)
            for array in (wanted, known, off_px[None, None], *geometry)
        )
        return cls(index, view, pixels, *tensors)

    def share_out(
        self, curvatures: Float[Tensor, "tiles 2 2"], points_m: Tensor, axes: Float[Tensor, "points 3 3"]
    ) -> Float[Tensor, "points 3"]:
        """Hands each tile's curvature by pixels to the points that lie near it, as one along their axes."""
        projected = torch.addmm(self.projection[:, 3], points_m, self.projection[:, :3].T)
        pixels, moved = projected[:, :2] / projected[:, 2:], self.projection[:, :3] @ axes
        motions = (moved[:, :2] - pixels[..., None] * moved[:, 2:]) / projected[:, 2:, None]
        shares = (-(pixels[:, None] - self.centres_px).square().sum(-1) / _TILE**2).softmax(0)
        return (motions * ((shares @ curvatures.flatten(1)).view(-1, 2, 2) @ motions)).sum(1)

    def off_object_m(self, means_m: Tensor) -> Tensor:
        """How far the centres lie in the background, on average."""
        projected = torch.addmm(self.grid_from_world[:, 3], means_m, self.grid_from_world[:, :3].T)
        grid = (projected[:, :2] / projected[:, 2:])[None, None]
        off_px = torch.nn.functional.grid_sample(
            self.off_object_px, grid, padding_mode="border", align_corners=False
        )
        return off_px.flatten() @ projected[:, 2].detach() / (float(self.view.lens[0]) * len(means_m))


def _tiles_near(camera: Pinhole, labels: Labels, near_m: Points, wide: bool) -> np.ndarray:
    down, across = camera.height // _TILE, camera.width // _TILE
    xp, projected = library(labels), camera.project(near_m)
    chosen = xp.zeros((down, across), dtype=bool, device=labels.device)
    slack_px = beside(labels, _SLACK_PX * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]))
    corners = projected[projected[:, 2] > 0][:, None, :2] + slack_px
    column, row = cast(xp.floor(corners.reshape(-1, 2) / _TILE), "int64").T
    inside = (column >= 0) & (column < across) & (row >= 0) & (row < down)
    chosen[row[inside], column[inside]] = True
    if not wide:
        return chosen
    masked = (labels[: down * _TILE, : across * _TILE] == OBJECT).reshape(down, _TILE, across, _TILE)
    return dilated(chosen | masked.any(1).any(2), 3)


def cut_targets(
    cameras: dict[str, Pinhole],
    snapshot: Snapshot,
    labels: dict[str, Labels],
    near_m: Points,
    wide: bool,
    device: torch.device,
) -> list[Target]:
    def cut(index: int) -> Target | None:
        name = names[index]
        return Target.cut(index, cameras[name], snapshot.frames[name], labels[name], near_m, wide, device)

    names = list(cameras)
    labelled = [index for index, name in enumerate(names) if name in labels]
    return [target for target in each(cut, labelled, next(iter(labels.values()), None)) if target]


def drawn_tiles(gaussians: Gaussians, targets: list[Target], gains: Gains) -> Tiles:
    scales = torch.nn.functional.pad(gains, (0, 2)).exp()
    tiles = [
        image.reshape(-1, 5).index_select(0, target.pixels) * scales[target.index]
        for target, image in zip(targets, render(gaussians, [target.view for target in targets]), strict=True)
    ]
    return torch.cat(tiles).view(-1, _TILE**2, 5)


def image_loss(
    gaussians: Gaussians, targets: list[Target], gains: Gains, settings: GaussianSettings
) -> Tensor:
    return loss_of(drawn_tiles(gaussians, targets, gains), gaussians.means_m, targets, settings)


def loss_of(drawn: Tiles, means_m: Tensor, targets: list[Target], settings: GaussianSettings) -> Tensor:
    """The image and mask terms (L1 and SSIM each, eq. 14), the depth term and the background term."""
    (wanted, errors, _), weights = _compared(drawn, targets), settings.weights
    limits = errors.new_tensor([1, 1, 1, _DEPTH_OUTLIER_M, 1])[:, None]
    l1 = errors.abs().minimum(limits).sum((0, 2))
    shares = _shares(errors, settings)
    total = l1 @ ((1 - settings.ssim_share) * shares) + weights.depth * l1[3]
    if settings.ssim_share:
        total = total + settings.ssim_share * _TILE**2 * _dissimilarity(wanted, errors).sum(0) @ shares
    total = total / _pixels(wanted, targets, settings)
    if weights.background:
        total = total + weights.background * sum(target.off_object_m(means_m) for target in targets) / len(
            targets
        )
    return total


@torch.no_grad()
def curvatures(
    drawn: Tiles,
    points_m: Tensor,
    axes: Float[Tensor, "points 3 3"],
    targets: list[Target],
    settings: GaussianSettings,
) -> Float[Tensor, "points 3"]:
    """Gauss-Newton's curvature of the image and mask terms, for each point's motion along each axis."""
    wanted, errors, known = _compared(drawn, targets)
    usual = errors.abs().sum(-1) / (errors != 0).sum(-1).clamp(min=1) + _LEAST_ERROR
    firmness = (1 - settings.ssim_share) / usual + 2 * settings.ssim_share / (
        2 * wanted.var(-1) + _SSIM_FLOORS[1]
    )
    firmness *= _shares(errors, settings) / _pixels(wanted, targets, settings)
    image, known = (tiles.unflatten(-1, (_TILE, _TILE)) for tiles in (drawn.mT, known))
    slopes = torch.stack([image[..., :-1, :].diff(dim=3), image[..., :-1].diff(dim=2)], 1)
    slopes = (slopes * (known[..., 1:, 1:] * firmness.sqrt()[..., None, None])[:, None]).flatten(2)
    total = torch.zeros_like(points_m)
    for target, tiles in zip(
        targets, (slopes @ slopes.mT).split([len(t.wanted) for t in targets]), strict=True
    ):
        total += target.share_out(tiles, points_m, axes)
    return total


def _compared(drawn: Tiles, targets: list[Target]) -> tuple[Tensor, Tensor, Tensor]:
    """What is wanted, the errors that count, and which do: by tile, channel and pixel."""
    wanted, known = (
        torch.cat([getattr(target, name).mT for target in targets]) for name in ("wanted", "known")
    )
    return wanted, (drawn.mT.contiguous() - wanted) * known, known


def _shares(model: Tensor, settings: GaussianSettings) -> Float[Tensor, "5"]:
    return model.new_tensor([*[settings.weights.image / 3] * 3, 0, settings.weights.mask])


def _pixels(wanted: Tensor, targets: list[Target], settings: GaussianSettings) -> Tensor | float:
    if settings.pixel_mean == "object":
        return wanted[:, 4].sum().clamp(min=1)
    return sum(float(target.view.lens[4:].prod()) for target in targets)


def _dissimilarity(
    wanted: Float[Tensor, "tiles 5 64"], errors: Float[Tensor, "tiles 5 64"]
) -> Float[Tensor, "tiles 5"]:
    """1 - SSIM of each tile and channel, between `wanted` and `wanted + errors`."""
    mean, shift = wanted.mean(-1), errors.mean(-1)
    centred = wanted - mean[..., None]
    error_variance = errors.square().mean(-1) - shift.square()
    both_variances = 2 * centred.square().mean(-1) + 2 * (centred * errors).mean(-1) + error_variance
    luminance = 1 - shift.square() / (mean.square() + (mean + shift).square() + _SSIM_FLOORS[0])
    return 1 - luminance * (1 - error_variance / (both_variances + _SSIM_FLOORS[1]))
