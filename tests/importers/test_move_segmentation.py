import numpy as np
import pytest

from dyg2t_robot.importers.move_segmentation import segment_moves
from hardware.tube import interpolate


def segment_path(waypoints, fps, noise_m=0.0003):
    """Each waypoint is time_s, x, z and closed. Returns each move's kind, start time and end time."""
    waypoints = np.array(waypoints, float)
    times_s = np.arange(0, waypoints[-1, 0] + 1e-9, 1 / fps)
    tips_m = np.insert(interpolate(times_s, waypoints[:, 0], waypoints[:, 1:3]), 1, 0, axis=1)
    tips_m += np.random.default_rng(0).normal(0, noise_m, tips_m.shape)
    closed = waypoints[np.searchsorted(waypoints[:, 0], times_s, "right") - 1, 3] > 0
    return [(move.kind, *times_s[move.frames][[0, -1]]) for move in segment_moves(times_s, tips_m, closed)]


def assert_moves(moves, expected):
    assert [move[0] for move in moves] == [move[0] for move in expected]
    np.testing.assert_allclose([move[1:] for move in moves], [move[1:] for move in expected], atol=0.11)


@pytest.mark.parametrize("fps", [5, 30, 120])
def test_segment_moves_pushes_with_no_rest_excludes_travel(fps):
    waypoints = [(0, 0, 0.1), (1, 0, 0.005), (3, 0.1, 0.005), (4, 0.1, 0.1), (5, -0.1, 0.1)]
    waypoints += [(6, -0.1, 0.005), (8, 0, 0.005), (9, 0, 0.1)]
    moves = segment_path([(*waypoint, 0) for waypoint in waypoints], fps)
    assert_moves(moves, [("push", 1, 3), ("push", 6, 8)])


def test_segment_moves_grasp_with_rest_is_one_move():
    waypoints = [(0, 0, 0.1, 0), (1, 0, 0.005, 1), (2, 0, 0.1, 1), (3, 0, 0.1, 1), (4, 0.1, 0.01, 0)]
    assert_moves(segment_path([*waypoints, (5, 0.1, 0.1, 0)], 30), [("grasp", 1, 4)])


def test_segment_moves_gripper_never_opens_cuts_at_rests():
    waypoints = [(0, 0, 0.01), (1, 0, 0.01), (2, 0, 0.2), (3, 0, 0.2), (4, 0.1, 0.2), (5, 0.1, 0.2)]
    moves = segment_path([(*waypoint, 1) for waypoint in waypoints], 30)
    assert_moves(moves, [("grasp", 1, 2), ("grasp", 3, 4)])


def test_segment_moves_noisy_stationary_tool_gives_none():
    assert segment_path([(0, 0, 0.01, 0), (5, 0, 0.01, 0)], 30, noise_m=0.0005) == []
