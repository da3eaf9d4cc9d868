"""A free body: followed with no depth, and predicted with no tool."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, pdist

from benchmarks.filmed_falls import film, seen
from benchmarks.truth import track_errors
from dyg2t_robot.config import load_settings
from dyg2t_robot.dynamics.bouncing import Bounce
from dyg2t_robot.dynamics.pacing import suited_to
from dyg2t_robot.dynamics.rollouts import Network, Rollouts
from dyg2t_robot.episodes.tracks import Tracks, load_tracks
from dyg2t_robot.predict import predict
from dyg2t_robot.track import track
from dyg2t_robot.train import train

G, FRAME_S = 9.80665, 1 / 60
CUBE = 0.05 * np.argwhere(np.ones((3, 3, 3))) + np.random.default_rng(0).normal(0, 0.002, (27, 3))


def thrown(frames, height_m, speed_m_s=(0.3, 0, 0), gravity=G):
    times = FRAME_S * np.arange(frames)[:, None, None]
    return CUBE + [0, 0, height_m] + times * speed_m_s - times**2 * [0, 0, gravity / 2]


class Springs(Network):
    def __init__(self):
        super().__init__(load_settings().model)
        self.bounce = Bounce(FRAME_S).double()

    def motion(self, step):
        return self.bounce(step)


def rolled(springs, history_m, steps):
    tools = np.zeros((steps + 1, 0, 3))
    arrays = history_m, np.zeros((27, 1, 3)), cdist(CUBE, CUBE), tools, tools[..., 0], np.zeros(0)
    return springs(Rollouts(*(torch.tensor(array)[None] for array in arrays), torch.tensor([steps])))[0]


def test_springs_fly_on_a_parabola():
    flight_m = thrown(13, 1.0, (0.3, -0.2, 1))
    assert rolled(Springs(), flight_m[:3], 10).detach().numpy() == pytest.approx(flight_m[3:], abs=1e-4)


@pytest.mark.parametrize("constants", [0, 0.5, -0.1])
def test_springs_bounce_lower_than_they_fell_and_keep_their_shape(constants):
    (springs := Springs()).bounce.constants.data[:4] = constants
    path_m = rolled(springs, thrown(3, 0.1), 60).detach().numpy()
    heights_m = path_m[..., 2].mean(1)
    assert path_m[..., 2].min() > -0.002
    assert heights_m[:12].min() + 0.002 < heights_m[12:].max() < heights_m[0]
    assert np.abs(pdist(path_m[-1]) - pdist(CUBE)).mean() < 0.005


def test_the_gradient_through_a_bounce_matches_finite_differences():
    constants = (springs := Springs()).bounce.constants
    assert torch.autograd.gradcheck(
        lambda _: rolled(springs, thrown(3, 0.05), 5).mean((0, 1)), constants, eps=1e-8
    )


@pytest.mark.parametrize(
    ("points_m", "bounces"),
    [
        (thrown(12, 0.3), True),
        (thrown(12, 0.3, gravity=0), False),  # carried
        (thrown(12, 0.3) - np.array([0, 0, 0.2]), False),  # through z = 0, which is then no floor
        (thrown(12, 0.0, gravity=0), False),  # sliding
    ],
)
def test_springs_are_chosen_for_what_falls_freely(settings, points_m, bounces):
    tracks = Tracks.of({"points": points_m, "times": FRAME_S * np.arange(12)}, "")
    assert suited_to([tracks], settings.model)["bounces"] == bounces
    held = replace(tracks, tools=points_m[:, :1], grasped=np.ones((12, 1), bool))
    assert not suited_to([held], settings.model)["bounces"]


def test_a_filmed_fall_is_tracked_learnt_and_predicted(tmp_path, config):
    film("tube", tmp_path, views=5, pixels=128, seen=8)
    track(
        data := tmp_path / "seen",
        config=config("gaussians: {fit_steps: 30, field_steps: 20, max_count: 500}"),
    )
    (tracks,) = load_tracks(data)
    assert track_errors(tmp_path, tracks.times, tracks.points)["last_frame_mm"] < 5

    shutil.copytree(seen(tmp_path), data / "episode_0001")
    model = train(data, tmp_path / "model", config=config("train: {steps: 2, batch: 2, samplings: 1}"))
    scores = predict(data, str(model), tmp_path / "film")
    assert scores["error_mm"] < 0.2 * scores["still_error_mm"]
    assert scores["j"] > 0.7
