import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dyg2t_robot.dynamics.evaluation import Prediction, emd_m, score_mm
from dyg2t_robot.perception.clouds import chamfer_m

LINE = np.outer(np.arange(10), [0.01, 0, 0])


def scores(predicted, recorded=LINE):
    return score_mm(Prediction(0, 1, LINE - [0, 0, 0.05], predicted, recorded))


@pytest.mark.parametrize(
    ("predicted", "error", "chamfer", "emd"),
    [
        (LINE, 0, 0, 0),
        (LINE + np.array([0, 0.003, 0]), 3, 6, 3),  # Both ways are summed, and nothing is squared.
        (LINE + np.array([0.01, 0, 0]), 10, 2, 10),  # Only the ends stick out, but all the mass must move.
        (LINE[::-1], 50, 0, 0),  # Only the error knows which point is which.
        (0 * LINE, 45, 45, 45),
    ],
)
def test_scores_of_a_line_of_points(predicted, error, chamfer, emd):
    expected = {"error_mm": error, "still_error_mm": 50, "chamfer_mm": chamfer, "emd_mm": emd}
    assert scores(predicted) == pytest.approx(expected, abs=1e-9)


def test_chamfer_takes_a_mean_on_each_side():
    assert chamfer_m(LINE[:1], np.array([[3.0, 0, 0], [0, 5.0, 0]])) == 3 + 4


@given(st.integers(0, 99), st.sampled_from([5, 256, 700]))
def test_emd_of_a_shifted_cloud_is_the_shift(seed, count):
    rng = np.random.default_rng(seed)
    points, shift = rng.random((count, 3)), rng.normal(size=3)
    assert emd_m(points, points + shift) == pytest.approx(np.linalg.norm(shift))


@given(st.integers(0, 99))
def test_emd_lies_between_half_the_chamfer_distance_and_the_error(seed):
    found = scores(*np.random.default_rng(seed).random((2, 10, 3)))
    assert found["chamfer_mm"] / 2 <= found["emd_mm"] + 1e-9 <= found["error_mm"] + 2e-9
