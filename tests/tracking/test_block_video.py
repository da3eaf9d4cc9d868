import numpy as np
import pytest

from benchmarks.block_video import compute_pose_errors_mm, score_recording


def test_compute_pose_errors_quarter_turn_measures_only_the_deviation():
    poses = np.array([[1, 0, 0.5], [0, 2, 0.5 + np.pi / 2]])
    points_m = np.array([[[1.1, 0, 0.02]], [[0.003, 2.1, 0.024]]])
    assert compute_pose_errors_mm(points_m, poses) == pytest.approx([0, 5])


def test_track_real_block_video_ends_within_10_mm(public_data, tmp_path):
    scores = score_recording(public_data / "block-video", tmp_path / "dataset")
    assert scores["frames"] == 60
    assert scores["last_frame_mm"] < 10
    assert scores["bad_frames_valid"] == 0
    assert scores["good_frames_invalid"] <= 3
