import json

import numpy as np
import pytest

from dyg2t_robot.config import load_settings
from dyg2t_robot.tracking.object_state import write_object_file
from dyg2t_robot.tracking.stages import Estimate
from hardware.transforms import apply, rigid


def write_dimensions(directory, object_name, points_m):
    """Return the object.json of free Gaussians, which have no chain or mesh."""
    write_object_file(directory, Estimate(points_m, 1.0, None, None, None), load_settings(object_name))
    return json.loads((directory / "object.json").read_text())


def test_write_object_file_rotated_box_with_outliers_gives_its_sides(tmp_path):
    box_m = np.random.default_rng(0).uniform(0, [0.2, 0.1, 0.05], (1000, 3))
    points_m = apply(rigid(np.array([0, 0, 0.6]), np.zeros(3)), np.vstack([box_m, [0, 0, 0.2], [0.4, 0, 0]]))
    assert write_dimensions(tmp_path, "toy", points_m)["size_m"] == pytest.approx([0.2, 0.1, 0.05], abs=0.004)


def test_write_object_file_cloth_without_mesh_gives_area(tmp_path):
    points_m = np.random.default_rng(0).uniform(0, [0.3, 0.2, 0.003], (1000, 3))
    assert write_dimensions(tmp_path, "cloth", points_m)["area_m2"] == pytest.approx(0.06, rel=0.1)
