import numpy as np
import pytest

from dyg2t_robot.control.simulated import open_cell


@pytest.fixture
def rig(settings):
    return open_cell(settings, np.random.default_rng(0))[0]


@pytest.fixture
def quick_config(config):
    return config(
        "plan: {proposals: 60, modes: 2, samples_per_mode: 8, max_horizon: 1}\n"
        "adapt: {steps: 0}\ngaussians: {drive: none}"
    )
