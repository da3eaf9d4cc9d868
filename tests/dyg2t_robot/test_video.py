import json

import av
import numpy as np
import pytest
import torch

from dyg2t_robot.dynamics.clips import cut
from dyg2t_robot.dynamics.store import load_model
from dyg2t_robot.episodes.appearance import Appearance
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.predict import predict
from dyg2t_robot.track import track
from dyg2t_robot.video.rollout import Shape, through_move
from dyg2t_robot.video.scores import boundary_f, jaccard, psnr_db, score_view, ssim_map


def frames(path):
    return [frame.to_ndarray(format="rgb24") for frame in av.open(path).decode(video=0)]


def test_recorded_and_given_moves_are_filmed(untracked, tmp_path):
    track(untracked)
    (tracks,) = load_tracks(untracked)
    scores = predict(untracked, "bundled:rope", tmp_path / "recorded")
    film = frames(tmp_path / "recorded" / "episode_0000.mp4")
    assert (len(film), film[0].shape) == ((tracks.move >= 0).sum(), (360, 1280, 3))
    assert (scores["psnr_db"] > 10, scores["ssim"] > 0.4, scores["j_and_f"] > 0.8) == (True, True, True)
    assert scores["error_mm"] < scores["still_error_mm"] / 2

    stroke = json.loads((untracked / "episode_0000" / "move_0000" / "move.json").read_text())
    (given := tmp_path / "moves.json").write_text(json.dumps({"moves": [stroke]}))
    predict(untracked, "bundled:rope", tmp_path / "given", moves=given)
    imagined = frames(tmp_path / "given" / "episode_0000.mp4")
    after_first = film[(tracks.move == 0).sum() - 1][:, 640:].astype(int)
    assert np.abs(imagined[-1] - after_first).mean() < 0.7 * np.abs(imagined[0] - after_first).mean()

    given.write_text(json.dumps({"moves": [{"start": [100, 0, 3], "end": [150, 0, 3]}]}))
    with pytest.raises(BadInput, match="millimetres"):
        predict(untracked, "bundled:rope", tmp_path / "bad", moves=given)
    with pytest.raises(BadInput, match="nothing is overwritten"):
        predict(untracked, "bundled:rope", tmp_path / "given")


def test_predicted_gaussians_move_and_turn_as_the_tracked_ones_do(dataset):
    tracks, appearance = load_tracks(dataset)[0], Appearance(dataset / "episode_0000")
    model, moves = load_model("bundled:rope", "cpu"), []
    for clip in cut(tracks):
        before, after = (appearance.gaussians(frame) for frame in clip.frames[[0, -1]])
        *_, last = through_move(model, Shape(tracks.points[clip.frames[0]], before), clip, None)
        moves.append((last.gaussians, before, after))
    for name in ("means_m", "rotations"):
        predicted, still = (
            sum(torch.dist(getattr(move[index], name), getattr(move[2], name)) for move in moves)
            for index in (0, 1)
        )
        assert predicted < 0.6 * still


def test_scores_on_cases_with_known_answers():
    square, shifted = np.zeros((2, 60, 60), bool)
    square[10:30, 10:30] = shifted[10:30, 20:40] = True
    assert jaccard(square, shifted) == pytest.approx(1 / 3)
    assert (boundary_f(square, shifted, 10), boundary_f(square, np.roll(square, 30, 0), 2)) == (1, 0)
    grey = np.full((60, 60, 3), 0.5)
    assert psnr_db(grey, grey + 0.1) == pytest.approx(20)
    assert ssim_map(grey, grey / 2) == pytest.approx((0.25 + 1e-4) / (0.3125 + 1e-4))

    labels = np.where(square, 255, np.where(shifted, 128, 0))
    drawn = grey * (square | shifted)[..., None]
    scores = score_view(drawn, square | shifted, 255 * grey, labels, lambda a, b: float(np.abs(a - b).max()))
    assert scores == pytest.approx({"psnr_db": 100, "ssim": 1, "j": 1, "f": 1, "j_and_f": 1, "lpips": 0})
