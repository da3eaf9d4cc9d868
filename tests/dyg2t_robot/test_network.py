from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from torch._subclasses import FakeTensorMode

from dyg2t_robot.config import load_settings
from dyg2t_robot.dynamics.graph import GraphAttention
from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.dynamics.muon import Muon
from dyg2t_robot.dynamics.network import DyG2T
from dyg2t_robot.dynamics.rollouts import Rollouts
from dyg2t_robot.dynamics.skinning import Skin
from dyg2t_robot.dynamics.tools import first_contact
from dyg2t_robot.dynamics.trainer import multi_step_loss
from dyg2t_robot.fusing.lanes import LANES
from dyg2t_robot.gaussians.model import nearest_rotation


def network(config=None, **changes):
    torch.manual_seed(0)
    settings = load_settings(config) if config in ("cloth", "toy") else load_settings(config=config)
    made = DyG2T(settings.model.model_copy(update={"width": 16} | changes)).double()
    torch.nn.init.normal_(made.motion_predictor[-1].weight, std=0.3)
    return made


def rollouts(tools=1, steps=(3, 1, 0, 2)):
    generator, batch = torch.Generator().manual_seed(1), len(steps)

    def random(*shape):
        return torch.randn(batch, *shape, generator=generator, dtype=torch.double)

    keys = 0.03 * random(1, 7, 3) + 0.003 * random(3, 7, 3)
    return Rollouts(
        keys,
        0.005 * random(7, 8, 3),
        (keys[:, 0, :, None] - keys[:, 0, None]).norm(dim=-1),
        (0.02 * random(max(steps) + 1, tools, 3)).cumsum(1),
        (random(max(steps) + 1, tools) > 0).double(),
        torch.full((batch, tools), 0.01).double(),
        torch.tensor(steps),
        0.03 * random(7, tools).abs(),
    )


def test_all_pairs_equals_torch_geometric_on_the_complete_graph():
    torch.manual_seed(0)
    layer = GraphAttention(12, 3, 5).double()
    nodes, edges = torch.randn(1, 6, 12).double().requires_grad_(), torch.randn(1, 6, 6, 5).double()
    target, source = torch.ones(6, 6).nonzero().T
    fast, plain = (
        layer.all_pairs(nodes, edges)[0],
        layer.along(nodes, torch.stack([source, target]), edges[0, target, source])[0],
    )
    assert torch.allclose(fast, plain)
    inputs = [nodes, *layer.parameters()]
    for a, b in zip(*(torch.autograd.grad(out.square().sum(), inputs) for out in (fast, plain)), strict=True):
        assert torch.allclose(a, b)


@pytest.mark.parametrize("config", [None, "paper", "cloth", "toy"])
@pytest.mark.parametrize("tools", [1, 2])
def test_a_batch_equals_its_rows_alone(config, tools):
    model, start = network(config), rollouts(tools)
    together = model(start)
    assert torch.allclose(together, torch.cat([model(start[row : row + 1]) for row in range(4)]))
    assert torch.equal(together[2, -1], start.history_m[2, -1])
    assert torch.equal(together[1, 0], together[1, -1])


@pytest.mark.parametrize("config", [None, "paper", "cloth", "toy"])
def test_every_module_learns_and_gradients_match_finite_differences(config):
    model, start = network(config, uncertainty=False), rollouts(steps=(1, 1, 1, 1))
    batch = start, start.history_m[:, -1:] + 0.01
    multi_step_loss(model, batch, squared=True).backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad is not None, name
        direction = torch.randn_like(parameter) * 1e-7
        losses = []
        for sign in (1, -2, 1):
            parameter.data += sign * direction
            losses.append(multi_step_loss(model, batch, squared=True).item())
        assert (losses[0] - losses[1]) / 2 == pytest.approx(
            (parameter.grad * direction).sum().item(), rel=1e-3, abs=1e-14
        )
    assert all(
        any(p.grad.any() for p in module.parameters())
        for module in [*model.children(), *model.spatial.children()]
    )


@pytest.mark.parametrize(
    ("config", "tools", "changes"),
    [
        (None, 1, {}),
        (None, 0, {"width": 18, "heads": 3, "step_by": "time"}),
        ("toy", 2, {"feed_forward": False}),
        ("cloth", 2, {"senses_turns": True, "heads": 1}),
    ],
)
@pytest.mark.parametrize("rows", [1, LANES + 3])
def test_the_kernel_equals_torch_in_values_and_gradients(config, tools, changes, rows):
    plain, start = network(config, **changes), rollouts(tools, ((3, 1, 0, 2) * rows)[:rows])
    fused, single = (
        deepcopy(plain).float(),
        {k: v.float() for k, v in start.tensors().items() if k != "steps"},
    )
    pairs = (plain, start), (fused, replace(start, **single))
    for model, given_start in pairs:
        multi_step_loss(model, (given_start, given_start.history_m + 0.01), squared=False).backward()
    assert fused._programs and not plain._programs
    with torch.no_grad():  # This reuses memory.
        for ours, theirs in zip(fused.rollout(pairs[1][1]), plain.rollout(start), strict=True):
            assert torch.allclose(ours.double(), theirs, atol=2e-6)
    for (name, ours), theirs in zip(fused.named_parameters(), plain.parameters(), strict=True):
        if theirs.grad is not None:
            assert (ours.grad - theirs.grad).norm() <= 1e-3 * theirs.grad.norm() + 1e-6, name


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs torch's CUDA build")
@pytest.mark.parametrize("config", [None, "cloth", "toy"])
def test_a_rollout_on_cuda_reads_no_value_and_no_tensor_of_the_host(config):
    """Fake tensors have a device but no values, so either would raise."""
    model, start = network(config), rollouts()
    with FakeTensorMode():
        weights, parts = (
            {name: torch.empty(real.shape, dtype=real.dtype, device="cuda") for name, real in named.items()}
            for named in (dict(model.named_parameters()), start.tensors())
        )
        assert torch.func.functional_call(model, weights, (Rollouts(**parts),)).is_cuda
    assert model.capturable


def test_the_kernel_gives_the_same_in_several_threads(monkeypatch):
    model, start, found = network().float(), rollouts(steps=(2, 1) * 2 * LANES), []
    start = replace(start, **{k: v.float() for k, v in start.tensors().items() if k != "steps"})
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        keys_m = model(start)
        found.append([keys_m, *torch.autograd.grad(keys_m.square().sum(), [*model.graph.parameters()])])
    assert all(torch.equal(*pair) for pair in zip(*found, strict=True))


@given(st.integers(0, 1000), st.sampled_from([(1, 1, 1), (1, 0.5, 0), (1, 0.5, -0.2), (1, 0.02, 0)]))
def test_the_nearest_rotation_undoes_any_stretch(seed, stretches):
    turn, axes = torch.as_tensor(Rotation.random(2, seed).as_matrix()).float()
    matrix = turn @ axes * torch.tensor(stretches) @ axes.T
    assert torch.allclose(nearest_rotation(0.01 * matrix), turn, atol=2e-4)


def test_learning_the_doubt_leaves_the_motion_alone():
    start, plain, doubting = rollouts(), network(uncertainty=False), network()
    doubting.load_state_dict(plain.state_dict(), strict=False)
    for model in (plain, doubting):
        multi_step_loss(model, (start, start.history_m + 0.01), squared=False).backward()
    gradients = {name: parameter.grad for name, parameter in doubting.named_parameters()}
    assert all(torch.allclose(gradients.pop(name), p.grad) for name, p in plain.named_parameters())
    assert gradients and all(gradient.any() for gradient in gradients.values())


@given(st.sampled_from([None, "cloth", "toy"]), st.floats(-3, 3), st.floats(-0.3, 0.3))
def test_predictions_turn_and_shift_with_the_scene(config, yaw, shift):
    model, start = network(config), rollouts(2)
    turn, shift = (
        torch.as_tensor(Rotation.from_euler("z", yaw).as_matrix()),
        torch.tensor([shift, -shift, 0]).double(),
    )
    moved = replace(
        start,
        history_m=start.history_m @ turn + shift,
        patches_m=start.patches_m @ turn,
        tools_m=start.tools_m @ turn + shift,
    )
    assert torch.allclose(model(moved), model(start) @ turn + shift, atol=1e-9)


def test_the_order_of_tools_is_immaterial_but_holding_matters():
    model, start = network(), rollouts(2)
    assert torch.allclose(
        model(replace(start, tools_m=start.tools_m.flip(2), held=start.held.flip(2))), model(start)
    )
    assert not torch.allclose(model(replace(start, held=1 - start.held)), model(start))


def test_our_muon_steps_like_torchs():
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in ((16, 40), (40, 16), (16, 40))]
    ours, theirs = ([start.clone().requires_grad_() for start in starts] for _ in range(2))
    optimisers = (
        Muon(ours, 0.02, lr=0.01),
        torch.optim.Muon(theirs, 0.01, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = b.grad = torch.randn_like(a)
        for optimiser in optimisers:
            optimiser.step()
    for start, a, b in zip(starts, ours, theirs, strict=True):
        assert (a - b).norm() < 0.05 * (b - start).norm()


def skin_of(points, keys, local=True):
    points, centres = torch.as_tensor(points), torch.as_tensor(keys.averaging @ points)
    return Skin(
        points, centres, torch.cdist(points, centres), torch.as_tensor(keys.geodesic_m).double(), local
    )


@pytest.mark.parametrize("local", [True, False])
@given(st.floats(-3, 3), st.floats(0, 3))
def test_skinning_reproduces_a_rigid_motion_even_of_a_straight_rope(settings, arc, local, yaw, bend):
    points = arc(bend).surface(1000)
    keys = KeyPoints.choose(points, settings.model)
    moved = Rotation.from_euler("z", yaw).apply(points) + np.array([0.1, 0.2, 0])
    skinned = skin_of(points, keys, local)(torch.as_tensor(keys.averaging @ moved)[None])[0]
    assert np.abs(skinned.numpy() - moved).max() < 1e-5


def test_local_skinning_follows_a_bend(settings, arc):
    before, after = arc(0.0).surface(1000), arc(5.0).surface(1000)
    keys = KeyPoints.choose(before, settings.model)
    errors = [
        np.linalg.norm(
            skin_of(before, keys, local)(torch.as_tensor(keys.averaging @ after)[None])[0].numpy() - after,
            axis=1,
        ).mean()
        for local in (True, False)
    ]
    assert errors[0] < min(0.001, errors[1] / 3)


def test_skinning_does_not_roll_a_rope_whose_bend_reverses(settings, arc):
    before, after = arc(6.0, 0.2).surface(1000), arc(-6.0, 0.2).surface(1000)
    keys = KeyPoints.choose(arc(0.0, 0.2).surface(1000), settings.model)
    turns = skin_of(before, keys).rotations(torch.as_tensor(keys.averaging @ after)[None])
    assert turns[..., 2, 2].min() > 0.99


def test_skinning_turns_a_solid_about_any_axis(settings):
    points = np.random.default_rng(0).uniform(0, 0.1, (1000, 3))
    keys, moved = KeyPoints.choose(points, settings.model), Rotation.from_rotvec([2.0, 0.5, 0]).apply(points)
    assert (
        np.abs(skin_of(points, keys)(torch.as_tensor(keys.averaging @ moved)[None])[0].numpy() - moved).max()
        < 0.001
    )


def test_key_points_go_by_length_not_by_thickness(settings, arc):
    thin, thick, long = (
        len(KeyPoints.choose(arc(1.0, *size).surface(1000), settings.model).geodesic_m)
        for size in ((0.35, 0.005), (0.35, 0.0175), (0.7, 0.005))
    )
    assert thick <= 1.5 * thin < long


def test_key_points_are_found_on_both_sides_of_a_gap(settings):
    points = np.outer([0, 1, 2, 3, 4, 16, 17, 18, 19, 20], [0.01, 0, 0])
    keys_m = KeyPoints.choose(points, settings.model).locate(points[None])[0]
    assert np.abs(points[:, None] - keys_m).max(2).min(1).max() < 0.02


def test_first_contact_is_just_before_the_touch():
    strokes = torch.tensor(
        [[[0, 0, 0], [0.1, 0, 0]], [[0, 0.02, 0], [0.1, 0.02, 0]], [[0.07, 0, 0], [0.2, 0, 0]]]
    )
    assert first_contact(torch.tensor([[[0.05, 0, 0.01]]]), strokes, 0.01).tolist() == pytest.approx(
        [0.36, 1, 1]
    )
