import io
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from gsplat.cuda._torch_impl import _fully_fused_projection
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from dyg2t_robot.gaussians import render as rendering
from dyg2t_robot.gaussians.model import Gaussians, rotation_matrices
from dyg2t_robot.gaussians.render import View, render
from hardware.pinhole import Pinhole
from hardware.transforms import look_at

POSE = look_at(np.array([0.3, 0.2, 0.4]), np.zeros(3)).tolist()
CAMERA = Pinhole(width=24, height=18, fx=40, fy=44, cx=11, cy=9.5, depth_unit_m=0.001, world_from_camera=POSE)
VIEW = View.of(CAMERA)


def leaves(seed, count=60):
    """Some are opaque, some lie far outside the image, and one is behind the camera."""
    generator = torch.Generator().manual_seed(seed)
    means, wxyz, scales, opacities, colours = (
        torch.rand(count, *shape, generator=generator, dtype=torch.double)
        for shape in ((3,), (4,), (3,), (), (3,))
    )
    means = 0.5 * (means - 0.5)
    means[: count // 2] *= 0.1
    means[-1] = torch.tensor([0.6, 0.4, 0.8])
    tensors = means, wxyz - 0.5, 0.005 + 0.06 * scales, (1.5 * opacities).clamp(max=1), colours
    return [tensor.requires_grad_() for tensor in tensors]


def gaussians(means, wxyz, *appearance):
    return Gaussians(means, rotation_matrices(wxyz), *appearance)


def plain(means, covariances, opacities, colours, viewmats, intrinsics, width, height):
    """gsplat's own torch projection, then every splat against every pixel."""
    _, centres, depths, conics, _ = _fully_fused_projection(
        means, covariances, viewmats, intrinsics, width, height
    )
    order = depths[0].argsort()[(depths[0] < 0.01).sum() :]
    centres, depths, (a, b, c) = centres[0, order], depths[0, order], conics[0, order].T
    dx = centres[:, 0] - (torch.arange(width) + 0.5)[None, :, None]
    dy = centres[:, 1] - (torch.arange(height) + 0.5)[:, None, None]
    alpha = (opacities[order] * torch.exp(-0.5 * (a * dx**2 + c * dy**2) - b * dx * dy)).clamp(max=0.999)
    alpha = alpha * (alpha >= 1 / 255)
    after = (1 - alpha).cumprod(-1)
    weights = alpha * after / (1 - alpha) * (after > 1e-4)
    total = weights.sum(-1, keepdim=True)
    return torch.cat([weights @ colours[order], weights @ depths[:, None] / total.clamp(min=1e-10)], -1)[
        None
    ], total[None]


def through_the_gsplat_call(monkeypatch, scene):
    def stand_in(means, quats, scales, opacities, colors, viewmats, Ks, width, height, **options):
        covars = options["covars"]
        assert options["render_mode"] == "RGB+ED"
        return *plain(means, covars, opacities, colors, viewmats, Ks, width, height), {}

    monkeypatch.setattr("gsplat.rasterization", stand_in)
    return rendering._with_gsplat(
        [VIEW], scene.means_m, scene.covariances_m2(), scene.opacities, scene.colours
    )[0]


def gradients(image, inputs):
    weights = torch.randn(image.shape, generator=torch.Generator().manual_seed(0)).to(image)
    return torch.autograd.grad((weights * image).sum(), inputs)


@given(st.integers(0, 10_000))
def test_values_and_gradients_equal_the_plain_version(seed):
    inputs = leaves(seed)
    with pytest.MonkeyPatch.context() as monkeypatch:
        expected = through_the_gsplat_call(monkeypatch, gaussians(*inputs))
    (found,) = render(gaussians(*inputs), [VIEW])
    assert expected[..., 4].max() > 0.999
    assert torch.allclose(found, expected, atol=1e-9)
    for ours, theirs in zip(gradients(found, inputs), gradients(expected, inputs), strict=True):
        assert torch.allclose(ours, theirs, atol=1e-6)


def test_gradients_equal_finite_differences():
    inputs = leaves(0, count=8)
    assert torch.autograd.gradcheck(
        lambda *given: render(gaussians(*given), [VIEW])[0], inputs, eps=1e-8, fast_mode=True
    )


def test_a_crop_equals_that_part_of_the_image():
    crop = replace(VIEW, rows=slice(3, 11), columns=slice(7, 24))
    whole, part = render(gaussians(*leaves(1)), [VIEW, crop])
    assert torch.allclose(part, whole[3:11, 7:24])


def test_a_point_lands_on_the_pixel_that_the_camera_gives():
    point = torch.as_tensor(CAMERA.pose[:3, 3] + 0.5 * CAMERA.rays()[4, 17])[None]
    one = torch.ones(1, 3).double()
    (image,) = render(Gaussians(point, torch.eye(3).double()[None], 1e-6 * one, 0.8 * one[:, 0], one), [VIEW])
    assert image[4, 17].tolist() == pytest.approx([0.8, 0.8, 0.8, 0.5, 0.8], abs=1e-5)


def test_the_ply_has_the_standard_fields_and_encodings():
    scene = gaussians(*leaves(2)).detach()
    rows = trimesh.load(io.BytesIO(scene.to_ply()), file_type="ply").metadata["_ply_raw"]["vertex"]["data"]
    assert np.exp(rows["scale_1"]) == pytest.approx(scene.scales_m[:, 1].numpy(), rel=1e-5)
    assert 1 / (1 + np.exp(-rows["opacity"])) == pytest.approx(scene.opacities.numpy(), abs=1e-5)
    assert 0.5 + 0.2820948 * rows["f_dc_2"] == pytest.approx(scene.colours[:, 2].numpy(), abs=1e-5)
    turns = Rotation.from_quat(np.column_stack([rows[f"rot_{part}"] for part in range(4)]), scalar_first=True)
    assert turns.as_matrix() == pytest.approx(scene.rotations.numpy(), abs=1e-5)
