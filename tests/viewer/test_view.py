import json
import shutil
import socket
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

from benchmarks.visitors import visit
from dyg2t_robot.cli import run
from dyg2t_robot.config import load_settings
from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.targets import goal_for
from dyg2t_robot.io.point_clouds import read_cloud
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.view import view
from dyg2t_robot.viewer.drafts import draft_of
from dyg2t_robot.viewer.graph import graph_of
from dyg2t_robot.viewer.moments import Tracked
from dyg2t_robot.viewer.sources import Source


@contextmanager
def opened(path, **options):
    with view(path, wait=False, **options) as served, visit(served.address) as page:
        page.until(lambda: page.says("Model: ") or page.says("No predictions"))
        yield page


def timeline_of(path):
    (read,) = Source(path).timelines().values()
    return read()


def test_an_episode_shows_every_layer_and_the_slider_follows_its_tracks(stored, tmp_path):
    episode = shutil.copytree(stored / "episode_0000", tmp_path / "episode")
    tracks = np.load(episode / "tracks.npz")
    means_m, ones = tracks["points"][:, :9], np.ones((9, 3), np.float32)
    looks = {"scales_m": ones / 500, "opacities": ones[:, 0], "colours": ones}
    np.savez(episode / "gaussians.npz", means_m=means_m, wxyz=np.full((len(means_m), 9, 4), 0.5), **looks)
    assert np.array_equal(timeline_of(episode).moments[3]().splats.means_m, means_m[3])
    with opened(episode) as page:
        drawn = {name.split("/")[1] for name in page.props if name.count("/") == 2}
        assert drawn >= {"cameras", "arm", "cloud", "Gaussians", "tracks", "key points", "move", "predicted"}
        assert np.array_equal(page.points_m("/tracks/points"), tracks["points"][0])
        cloud_m = page.points_m("/cloud/points")
        assert chamfer_m(cloud_m[cloud_m[:, 2] < 0.02], tracks["points"][0]) < 0.015
        page.answer_s("/tracks/points", partial(page.set, "Frame", len(tracks["times"]) - 1))
        assert np.array_equal(page.points_m("/tracks/points"), tracks["points"][-1])


def test_a_dragged_push_predicts_what_the_same_push_did(stored):
    move = json.loads((stored / "result.json").read_text())["moves"][0]
    before_m, *_, after_m = np.load(stored / "episode_0000" / "tracks.npz")["points"]
    with opened(stored) as page:
        page.set("Dragging", "tries a push")
        page.answer_s("/tried/points", partial(page.drag, "start", move["start"], move["end"]))
        assert np.abs(page.points_m("/tried/points") - after_m).mean() < np.abs(before_m - after_m).mean() / 2


def test_a_bent_rope_is_saved_as_a_goal_that_plan_accepts_and_overwrites_nothing(arc, tmp_path):
    rope = arc(1.0)
    np.savez(tmp_path / "bare.npz", points=rope.surface(1000)[None], times=[0.0])
    end_m, path = rope.nodes_m[-1], tmp_path / "goal.ply"
    to_m = end_m + np.array([-0.08, 0.1, 0])
    with opened(tmp_path / "bare.npz") as page:
        page.answer_s("/draft", partial(page.set, "Dragging", "bends a goal"))
        page.answer_s("/draft", partial(page.drag, "start", end_m, to_m))
        page.set("File", str(path))
        page.set("Save the goal")
        page.until(lambda: page.says("Saved"))
        saved = path.read_bytes()
        page.answer_s("/draft", partial(page.set, "Turn, °", 40))
        page.set("Save the goal")
        page.until(lambda: page.says("nothing is overwritten"))
    assert path.read_bytes() == saved
    assert np.linalg.norm(read_cloud(path) - to_m, axis=1).min() < 0.012
    assert goal_for(read_cloud(path), rope, "goal").distance_m(rope) > 0.015
    with opened(path) as page:
        assert chamfer_m(page.points_m("/goal/points"), read_cloud(path)) < 0.005


@pytest.fixture
def flat_m():
    side_m = np.linspace(-0.15, 0.15, 25)
    return np.stack(np.meshgrid(side_m, side_m, [0.002]), -1).reshape(-1, 3)


def test_the_graph_links_a_cloths_key_points_to_their_neighbours_only(flat_m):
    keys, links = graph_of(Tracked(flat_m, flat_m), load_settings("cloth").model)
    degrees = np.bincount(links.ravel(), minlength=len(keys.geodesic_m))
    assert 2 <= degrees.min() <= degrees.max() <= 8


def test_a_dataset_offers_each_of_its_files(arc, tmp_path):
    for name, count in (("a", 100), ("b", 200)):
        np.savez(tmp_path / f"{name}.npz", points=arc().surface(count)[None], times=[0.0])
    with opened(tmp_path) as page:
        page.set("Episode", "b.npz")
        page.until(lambda: len(page.points_m("/tracks/points")) == 200)
        assert page.says("b.npz")


def test_a_cloth_is_folded_by_its_corner_and_stays_in_the_workspace(flat_m):
    settings = load_settings("cloth")
    draft = draft_of(Tracked(flat_m, flat_m), settings)
    draft.grab(flat_m[0])
    draft.pull(flat_m[-1])
    assert draft.points_m[:, :2].sum(1).min() > -0.02
    draft.slide(np.array([5.0, 0, 0]))
    assert settings.rig.workspace.contains(draft.points_m).all()


@pytest.mark.parametrize(
    ("left_out", "tracked", "predicted"),
    [((), True, True), (("steps",), True, False), (("steps", "episode_*", "dataset.json"), False, False)],
    ids=["today", "0.2.0", "0.1.0"],
)
def test_a_run_of_each_release_opens(stored, tmp_path, left_out, tracked, predicted):
    timeline = timeline_of(
        shutil.copytree(stored, tmp_path / "run", ignore=shutil.ignore_patterns(*left_out))
    )
    moment, result = timeline.moments[0](), json.loads((stored / "result.json").read_text())
    assert (moment.tracked is not None, moment.choice.predicted_m is not None) == (tracked, predicted)
    assert np.allclose(moment.choice.move[-1], result["moves"][0]["end"])
    assert f"observed {result['chamfer_mm'][1]:.1f}" in moment.choice.note
    assert timeline.goal_m is not None


def test_a_damaged_image_and_gaps_in_tracks_cost_only_themselves(stored, arc, tmp_path):
    episode = shutil.copytree(stored / "episode_0000", tmp_path / "episode")
    (episode / "move_0000" / "0000_camera_1.jpg").write_bytes(b"junk")
    first, second = (read() for read in timeline_of(episode).moments[:2])
    assert ("damaged" in first.note, bool(first.tracked), bool(second.sight)) == (True, True, True)

    points_m = np.stack([arc().surface(200)] * 3)
    points_m[0], points_m[2, :50] = np.nan, np.nan
    np.savez(tmp_path / "gaps.npz", points=points_m, times=np.arange(3.0))
    with opened(tmp_path / "gaps.npz") as page:
        assert page.says("not tracked")
        page.answer_s("/tracks/points", partial(page.set, "Frame", 2))
        assert page.points_m("/tracks/points").shape == (150, 3)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "does not exist"),
        (".", "is not an episode"),
        ("tracks.npz", "cannot read"),
        ("goal.ply", "goal.ply"),
        ("result.json", "cannot read"),
    ],
)
def test_a_bad_path_is_bad_input(tmp_path, capsys, name, cause):
    if name not in ("absent", "."):
        (tmp_path / name).write_bytes(b"\x00junk")
    assert run(view, [str(tmp_path / name)]) == 2
    assert cause in capsys.readouterr().err


def test_the_server_takes_only_loopback_and_only_a_free_port(target):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match="cannot listen"):
        view(target, port=taken.getsockname()[1], wait=False)
    with view(target, wait=False) as page:
        assert page.server.get_host() == "127.0.0.1"
