"""A set of 3D Gaussians."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

Rotations = Float[Tensor, "gaussians 3 3"]

_SH_0 = 0.28209479177387814
_SQUARINGS = 13


@dataclass(frozen=True)
class Gaussians:
    means_m: Float[Tensor, "gaussians 3"]
    rotations: Rotations
    scales_m: Float[Tensor, "gaussians 3"]
    opacities: Float[Tensor, " gaussians"]
    colours: Float[Tensor, "gaussians 3"]  # RGB from 0 to 1, the same from every side

    def __len__(self) -> int:
        return len(self.means_m)

    def __getitem__(self, rows: Tensor) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def detach(self) -> Self:
        return replace(self, **{field.name: getattr(self, field.name).detach() for field in fields(self)})

    def covariances_m2(self) -> Float[Tensor, "gaussians 3 3"]:
        axes_m = self.rotations * self.scales_m[:, None]
        return axes_m @ axes_m.mT

    def wxyz(self) -> Float[np.ndarray, "gaussians 4"]:
        # Otherwise single precision's rounding would cost an SVD for each.
        turns = Rotation.from_matrix(self.rotations.detach().cpu().numpy(), assume_valid=True)
        return turns.as_quat(scalar_first=True)

    def to_ply(self) -> bytes:
        """The file that 3D Gaussian Splatting writes, with spherical harmonics of degree 0."""
        parts = (
            self.means_m,
            (self.colours - 0.5) / _SH_0,
            self.opacities.logit(1e-6)[:, None],
            self.scales_m.log(),
        )
        means_m, *appearance = (part.detach().cpu().numpy() for part in parts)
        rows = np.hstack([means_m, np.zeros_like(means_m), *appearance, self.wxyz()]).astype("<f4")
        names = ["x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2", "opacity"]
        names += [f"scale_{axis}" for axis in range(3)] + [f"rot_{part}" for part in range(4)]
        header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}"]
        return (
            "\n".join([*header, *(f"property float {name}" for name in names), "end_header\n"]).encode()
            + rows.tobytes()
        )


def rotation_matrices(wxyz: Float[Tensor, "gaussians 4"]) -> Rotations:
    """The quaternions need not have length one."""
    w, x, y, z = torch.nn.functional.normalize(wxyz, dim=-1).unbind(-1)
    halves = [
        *(0.5 - y * y - z * z, x * y - w * z, x * z + w * y),
        *(x * y + w * z, 0.5 - x * x - z * z, y * z - w * x),
        *(x * z - w * y, y * z + w * x, 0.5 - x * x - y * y),
    ]
    return 2 * torch.stack(halves, -1).view(-1, 3, 3)


def nearest_rotation(matrices: Float[Tensor, "*batch 3 3"]) -> Float[Tensor, "*batch 3 3"]:
    """Horn's quaternion, found by squaring. An SVD is slower, and waits for CUDA."""
    entries = matrices.reshape(-1, 9).T.contiguous()
    xx, xy, xz, yx, yy, yz, zx, zy, zz = entries * (entries.square().sum(0) + 1e-30).rsqrt()
    # Eigenvalues lie within ±√3, and adding that makes the greatest the largest.
    shift, turn, shear = 3**0.5, (zy - yz, xz - zx, yx - xy), (xy + yx, xz + zx, yz + zy)
    horn = [
        *(shift + xx + yy + zz, *turn),
        *(turn[0], shift + xx - yy - zz, shear[0], shear[1]),
        *(turn[1], shear[0], shift - xx + yy - zz, shear[2]),
        *(turn[2], shear[1], shear[2], shift - xx - yy + zz),
    ]
    power = torch.stack(horn).view(4, 4, -1)
    for index in range(_SQUARINGS):
        squared = power[:, :1] * power[:1]
        for inner in (slice(1, 2), slice(2, 3), slice(3, 4)):
            squared.addcmul_(power[:, inner], power[inner])
        power = squared if index % 3 else squared / squared.flatten(0, 1)[::5].sum(0)
    wxyz = power.gather(0, power.flatten(0, 1)[::5].max(0).indices.expand(1, 4, -1))[0]
    return rotation_matrices(wxyz.T).view(matrices.shape)


def upright_frames(tangents: Float[Tensor, "*n 3"]) -> Float[Tensor, "*n 3 3"]:
    """x along the tangent and y level: the frame of a strand that does not roll."""
    along = torch.nn.functional.normalize(tangents, dim=-1)
    x, y, _ = along.unbind(-1)
    side = torch.nn.functional.normalize(torch.stack([-y, x, torch.zeros_like(x)], -1), dim=-1)
    return torch.stack([along, side, torch.linalg.cross(along, side)], -1)
