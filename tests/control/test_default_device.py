import pytest
import torch

from dyg2t_robot.devices import pick_device
from dyg2t_robot.gaussians.render import rendering_device


@pytest.mark.parametrize("select_device", [pick_device, rendering_device])
def test_default_device_with_cuda_available_is_cpu(monkeypatch, select_device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("shutil.which", lambda name: f"/usr/bin/{name}")
    assert select_device(None) == torch.device("cpu")
