import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import KDTree

from dyg2t_robot.config import load_settings
from dyg2t_robot.control.recorder import Recorder
from dyg2t_robot.episodes.recording import Episode, Snapshot
from dyg2t_robot.errors import BadInput
from dyg2t_robot.goal import goal
from dyg2t_robot.goals.folds import Crease
from dyg2t_robot.goals.placement import Mends
from dyg2t_robot.goals.targets import goal_for
from dyg2t_robot.io.point_clouds import read_cloud, write_cloud
from dyg2t_robot.pipelines.shape_inputs import read_start, read_target
from dyg2t_robot.tracking.body import Body, Form
from dyg2t_robot.tracking.failure import Failure
from dyg2t_robot.tracking.stages import Estimate
from dyg2t_robot.tracking.tracker import Observation
from hardware.protocols import Frame
from hardware.triangles import fill_outline

STORED = Path(__file__).parents[1] / "fixtures" / "v0_5_0"
START = Mends(role="start")


def record_episode(directory, object_name, states, failure=None):
    """Write the episode of a live run that observed `states`. `failure` is that of the last frame."""
    settings = load_settings(object_name, flags={"record": {"images": False}})
    observations = []
    for index, state in enumerate(states):
        snapshot = Snapshot(None, {"camera_0": Frame(float(index), np.zeros(0), np.zeros(0))}, -1)
        frame_failure = failure if index == len(states) - 1 else None
        estimate = Estimate(state.surface(1000), 0.1 if frame_failure else 0.9, state, None, None)
        observations.append(
            Observation(snapshot, SimpleNamespace(), estimate, not frame_failure, frame_failure)
        )
    calibration = Episode(STORED / "rope" / "episode_0000").calibration.model_copy(update={"tool": None})
    Recorder(directory, calibration, settings, {}).add(np.zeros((2, 3)), observations)
    return directory


def measure_distance_m(points_m, state):
    """The mean distance to the surface, sampled densely enough not to dominate it."""
    return KDTree(state.surface(200_000)).query(points_m)[0].mean()


def remove_stored_state(directory):
    """Leave what release 0.5.0 wrote."""
    arrays = dict(np.load(directory / "tracks.npz"))
    np.savez(directory / "tracks.npz", **{k: v for k, v in arrays.items() if not k.startswith("last_")})
    (directory / "object.json").unlink()


@pytest.fixture(scope="module")
def cloth_states():
    """A 300 × 200 mm cloth, flat and then folded in half."""
    xy_m, faces = fill_outline(np.pad(np.ones((301, 201), bool), 5), 0.001, 0.02)
    form = Form(np.column_stack([xy_m - xy_m.mean(0), np.full(len(xy_m), 0.0015)]), faces, 0.0015)
    return [Body(form, form.rest_m), Body(form, Crease(np.zeros(2), np.eye(2)[0]).fold(form.rest_m, 0.003))]


def test_read_start_rope_episode_restores_last_state_exactly(tmp_path, arc, settings):
    expected = arc(7.0)  # It crosses itself.
    state = read_start(record_episode(tmp_path / "episode", "rope", [arc(), expected]), settings, START)
    np.testing.assert_array_equal(state.nodes_m, expected.nodes_m)
    assert state.radius_m == expected.radius_m


def test_read_start_folded_cloth_restores_last_state_exactly(tmp_path, cloth_states):
    directory = record_episode(tmp_path / "episode", "cloth", cloth_states)
    state = read_start(directory, load_settings("cloth"), START)
    np.testing.assert_array_equal(state.surface(500), cloth_states[1].surface(500))
    np.testing.assert_array_equal(state.form.rest_m, cloth_states[0].nodes_m)


def test_recorder_cloth_episode_writes_flat_dimensions(tmp_path, cloth_states):
    directory = record_episode(tmp_path / "episode", "cloth", cloth_states[1:])
    content = json.loads((directory / "object.json").read_text())
    assert content["area_m2"] == pytest.approx(0.06, rel=0.01)
    assert content["size_m"] == pytest.approx([0.3, 0.2, 0.003], abs=0.001)


def test_read_start_crossed_rope_without_nodes_recovers_them(tmp_path, arc, settings):
    remove_stored_state(directory := record_episode(tmp_path / "episode", "rope", [arc(), arc(7.0)]))
    errors_m = np.linalg.norm(
        read_start(directory, settings, START).surface(500) - arc(7.0).surface(500), axis=1
    )
    assert errors_m.max() < 0.0005


def test_read_start_folded_cloth_without_nodes_recovers_mesh(tmp_path, cloth_states):
    remove_stored_state(directory := record_episode(tmp_path / "episode", "cloth", cloth_states))
    state = read_start(directory, load_settings("cloth"), START)
    assert state.form.area_m2 == pytest.approx(0.06, rel=0.05)
    assert measure_distance_m(state.surface(2000), cloth_states[1]) < 0.001
    assert measure_distance_m(cloth_states[1].surface(2000), state) < 0.001


@pytest.mark.parametrize(("name", "limit_m"), [("rope/episode_0000", 0.0005), ("cloth/episode_0001", 0.002)])
def test_read_start_episode_of_previous_release_matches_its_tracks(name, limit_m):
    expected_m = np.load(STORED / name / "tracks.npz")["points"][-1]
    state = read_start(STORED / name, load_settings(name.split("/")[0]), START)
    assert np.linalg.norm(state.surface(len(expected_m)) - expected_m, axis=1).mean() < limit_m


@pytest.mark.parametrize("object_name", ["rope", "cloth"])
def test_read_target_episode_gives_goal_at_its_last_state(tmp_path, arc, cloth_states, object_name):
    first, last = states = [arc(), arc(-3.0)] if object_name == "rope" else cloth_states
    directory = record_episode(tmp_path / "episode", object_name, states)
    target = goal_for(read_target(directory, load_settings(object_name), Mends()), first)
    assert measure_distance_m(target.surface_m, last) < 0.001 < measure_distance_m(first.surface(500), last)


def test_read_start_episode_outside_fence_advises_flag_that_works(tmp_path, arc, settings):
    directory = record_episode(tmp_path / "episode", "rope", [arc(centre_m=(0.8, 0.1))])
    with pytest.raises(BadInput, match=r"outside the fence.*it fits with --start-centre"):
        read_start(directory, settings, START)
    surface_m = read_start(directory, settings, Mends(centre=True, role="start")).surface(1000)
    assert (surface_m.min(0) + surface_m.max(0)) / 2 == pytest.approx([0, 0, 0.008], abs=0.001)


@pytest.mark.parametrize("mends", [Mends(units="mm"), Mends(frame="z-down")])
def test_read_target_episode_with_units_or_frame_refuses_flag(settings, mends):
    with pytest.raises(BadInput, match=f"{mends.flags} does not apply"):
        read_target(STORED / "rope" / "episode_0000", settings, mends)


def test_read_start_invalid_last_frame_names_failure(tmp_path, arc, settings):
    failure = Failure("occlusion", "80% of the rope is hidden")
    directory = record_episode(tmp_path / "episode", "rope", [arc(), arc()], failure)
    with pytest.raises(BadInput, match=r"frame, 1, is invalid .*80% of the rope is hidden"):
        read_start(directory, settings, START)


def test_read_start_untracked_episode_names_command(tmp_path, settings):
    shutil.copy(STORED / "rope" / "episode_0000" / "episode.json", tmp_path)
    with pytest.raises(BadInput, match=r"is not tracked.*dyg2t-robot track"):
        read_start(tmp_path, settings, START)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("cloth/episode_0001", "shows a cloth"), ("rope", "holds 2 episodes"), ("model", "no episode.json")],
)
def test_read_start_unsuitable_directory_names_cause(settings, name, cause):
    with pytest.raises(BadInput, match=cause):
        read_start(STORED / name, settings, START)


def test_goal_start_episode_moves_its_last_frame(tmp_path):
    directory = STORED / "rope" / "episode_0000"
    target_m = read_cloud(goal(tmp_path / "target.ply", start=directory, move_mm=(30, 0)))
    expected_m = np.load(directory / "tracks.npz")["points"][-1].mean(0) + np.array([0.03, 0, 0])
    assert target_m.mean(0) == pytest.approx(expected_m, abs=0.001)


def test_goal_start_file_in_millimeters_straightens_rope(tmp_path, arc):
    write_cloud(start := tmp_path / "start.ply", 1000 * arc().surface(5000))
    target_m = read_cloud(goal(tmp_path / "line.ply", shape="line", start=start, start_units="mm"))
    assert np.ptp(target_m[:, 0]) == pytest.approx(0.45, rel=0.03)


def test_goal_start_folded_cloth_makes_named_shape_from_flat_cloth(tmp_path, cloth_states):
    directory = record_episode(tmp_path / "episode", "cloth", cloth_states)
    target_m = read_cloud(goal(tmp_path / "flat.ply", object="cloth", shape="square", start=directory))
    assert np.ptp(target_m[:, :2], axis=0) == pytest.approx([0.3, 0.2], abs=0.005)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [({"start_centre": True}, "needs --start"), ({"start": STORED, "prompt": "rope"}, "--prompt does not")],
)
def test_goal_inapplicable_flag_is_refused(tmp_path, flags, cause):
    with pytest.raises(BadInput, match=cause):
        goal(tmp_path / "target.ply", **flags)
