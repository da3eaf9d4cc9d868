"""Recordings as users really have them: partial, damaged, oddly named, or wrong."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from dyg2t_robot.convert import convert
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.importers import importing
from dyg2t_robot.importers.hands import hand_tools
from dyg2t_robot.importers.pickles import read_pickle
from dyg2t_robot.importers.source import upright
from tests.dyg2t_robot import test_convert_layouts as scene
from tests.dyg2t_robot.test_convert_layouts import POINTS_M, TIPS_M, Z_DOWN, assert_scene, outcomes, put

presets_read_once = scene.presets_read_once


def test_missing_and_damaged_frames_are_skipped_and_reported(tmp_path, capsys):
    folder = scene.gs_dynamics(tmp_path / "mes données [1]")
    (folder / "camera_1/000001.jpg").unlink()
    (cut := folder / "camera_0/000004.jpg").write_bytes(cut.read_bytes()[:1500])
    for name in ("camera_0/._000002.jpg", "camera_0/Thumbs.db", "../__MACOSX/episode_00/actions.txt"):
        put(folder / f"{name}.txt", "junk")
        (folder / f"{name}.txt").rename(folder / name)
    (actions := folder / "actions.txt").write_bytes(
        actions.read_text().replace("\n", "\r\n").encode("utf-16")
    )
    data = convert(folder.parent, "gs-dynamics", tmp_path / "sortie é")
    scene.assert_tools(assert_scene(data, 1 / 15, True, frames=[0, 2, 3, 5]), [0, 2, 3, 5], 1)
    said = capsys.readouterr().out
    assert all(
        text in said for text in ("skipped 1 of 6 frames", "1 damaged", "000004.jpg", "1 of 1 recordings")
    )


def test_a_camera_that_stopped_early_costs_no_frames(tmp_path):
    folder = scene.gs_dynamics(tmp_path)
    for frame in (3, 4, 5):
        (folder / f"camera_1/{frame:06d}_depth.png").unlink()
    assert_scene(
        data := convert(folder, "gs-dynamics", tmp_path / "out", every=2),
        1 / 15,
        True,
        True,
        [0, 2, 4],
        [0, 2],
    )
    assert "left out camera_1: only 3" in outcomes(data)[0]["notes"][0]


def test_a_partial_episode_is_skipped_and_the_others_convert(tmp_path):
    scene.gs_dynamics(tmp_path, "episode_01", "params.npz")
    (scene.gs_dynamics(tmp_path, "episode_00") / "actions.txt").unlink()
    put(
        tmp_path / "ckpts/exp_rope/episode_01/rope/episode_01/params.npz",
        scene.params(scene.moved(Z_DOWN, POINTS_M[1:4])),
    )
    partial, interrupted = outcomes(data := convert(tmp_path, "gs-dynamics", tmp_path / "out"))
    assert "actions.txt does not exist" in partial["skipped"]
    assert interrupted["notes"] == ["its tracks end after 3 of 5 frames"]
    assert [path.name for path in data.glob("episode*")] == ["episode_0001.npz"]


@pytest.mark.parametrize(
    ("lines", "frames", "note"),
    [
        ([2, 3, 4, 5], [2, 2, 2, 3, 4, 5], "4 lines for 6 frames"),
        ([0, 1, 2, 3, 4, 5] + [0] * 11, range(6), "17 lines for 6 frames"),
        ([0, 1, None, 3, 4, 5], [0, 1, None, 3, 4, 5], "the first at line 3"),
    ],
)
def test_actions_are_lined_up_as_their_project_does(tmp_path, lines, frames, note):
    path = scene.gs_dynamics(tmp_path) / "actions.txt"
    whole = path.read_text().splitlines()
    put(path, "\n".join('{"pose": [1, 2' if line is None else whole[line] for line in lines))
    data = convert(tmp_path, "gs-dynamics", tmp_path / "out")
    tips_m = [[np.nan] * 3 if frame is None else TIPS_M[frame, 0] for frame in frames]
    assert np.allclose(np.load(data / "episode_0000/tools.npz")["tools"][:, 0], tips_m, equal_nan=True)
    assert note in outcomes(data)[0]["notes"][0]


def test_far_too_few_actions_are_refused(tmp_path):
    shutil.copy(
        (folder := scene.gs_dynamics(tmp_path)) / "camera_0/000000.jpg", folder / "camera_0/000016.jpg"
    )
    with pytest.raises(BadInput, match="6 lines for 17 frames"):
        convert(tmp_path, "gs-dynamics", tmp_path / "out")


def test_a_robot_log_that_ends_early_leaves_gaps(tmp_path):
    scene.pgnd_episode(tmp_path / "in", tmp_path / "in/1734933804", 1)
    *_, cut, late, later, last, very_last = sorted((tmp_path / "in/robot").iterdir())
    for path in (late, later, last, very_last):
        path.unlink()
    cut.write_text(cut.read_text()[:100])
    tips_m = np.load(convert(tmp_path / "in", "pgnd", tmp_path / "out") / "episode_0000/tools.npz")["tools"]
    assert np.allclose(tips_m[:3], TIPS_M[:3, :1], atol=1e-5)
    assert np.isnan(tips_m[3:]).all()


@pytest.mark.parametrize("tracks", [None, "params.npz"])
def test_inverted_poses_are_named_and_leave_nothing(tmp_path, tracks):
    for path in scene.gs_dynamics(tmp_path, tracks=tracks).glob("*/camera_extrinsics.npy"):
        np.save(path, np.linalg.inv(np.load(path)))
    with pytest.raises(BadInput, match="the poses are inverted"):
        convert(tmp_path, "gs-dynamics", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_one_camera_that_was_bumped_is_left_out(tmp_path):
    path = scene.gs_dynamics(tmp_path) / "camera_1/camera_extrinsics.npy"
    np.save(path, np.load(path) + np.outer([0, 0.06, 0, 0], [0, 0, 0, 1]))
    assert_scene(convert(tmp_path, "gs-dynamics", tmp_path / "out"), 1 / 15, True, cameras=[0, 2])


@pytest.mark.parametrize(("axes", "cause"), [([1, -1, -1, 1], "do not fit"), ([1, 1, -1, 1], "mirrors")])
def test_other_camera_axes_are_refused_with_no_depth(tmp_path, axes, cause):
    cameras = json.loads((path := scene.spring_gaus_rendered(tmp_path) / "camera.json").read_text())
    put(path, [camera | {"c2w": np.multiply(camera["c2w"], axes)} for camera in cameras])
    with pytest.raises(BadInput, match=cause):
        convert(tmp_path, "spring-gaus", tmp_path / "out")


def test_spring_gaus_asks_for_its_config(tmp_path):
    folder = scene.spring_gaus_rendered(tmp_path)
    config = shutil.move(tmp_path / "config/mpm_synthetic/torus.yaml", tmp_path)
    with pytest.raises(BadInput, match=r"config/mpm_synthetic/torus\.yaml; copy"):
        convert(folder, "spring-gaus", tmp_path / "out")
    shutil.move(config, folder)
    assert_scene(convert(folder, "spring-gaus", tmp_path / "out"), 0.03, False)


@pytest.mark.parametrize(
    ("points_m", "cause"),
    [
        (POINTS_M[:4] + np.array([0, 0, 0.05]), "under the ground"),
        (1000 * scene.moved(Z_DOWN, POINTS_M[:4]), "millimetres"),
        (scene.moved(Z_DOWN, POINTS_M[:3]), r"eef_traj\.txt has shape"),
        (np.zeros((4, 0, 3)), "no point"),
        (np.array([{}]), "allow_pickle"),
    ],
)
def test_a_wrong_clip_is_named(tmp_path, points_m, cause):
    scene.pgnd_clip(tmp_path / "clip")
    put(tmp_path / "clip/traj.npz", {"xyz": points_m})
    with pytest.raises(BadInput, match=cause):
        convert(tmp_path / "clip", "pgnd", tmp_path / "out")


def test_a_scene_with_no_floor_is_raised_onto_the_ground_and_thinned_evenly(tmp_path):
    put(tmp_path / "params.npz", scene.params(scene.moved(scene.Y_DOWN, POINTS_M - [0, 0, 0.5])))
    (tracks,) = load_tracks(
        convert(tmp_path / "params.npz", "dynamic-3d-gaussians", tmp_path / "out", points=9)
    )
    assert tracks.points.shape == (6, 9, 3)
    assert np.abs(tracks.points[..., 2]).max() < 1e-6
    assert np.linalg.norm(POINTS_M[0, :, None] - tracks.points[0], axis=-1).min(1).max() < 0.04


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    put(tmp_path / "case/final_data.pkl", {"object_points": Hostile()})
    with pytest.raises(BadInput, match="mkdir, and only arrays and plain containers"):
        convert(tmp_path / "case", "phystwin", tmp_path / "out")
    assert not (tmp_path / "ran").exists()


def test_a_pickled_array_of_objects_is_refused(tmp_path):
    put(tmp_path / "case/final_data.pkl", {"object_points": np.full((2, 5, 3), None)})
    with pytest.raises(BadInput, match="array of object"):
        convert(tmp_path / "case", "phystwin", tmp_path / "out")


@given(
    hnp.arrays(
        hnp.floating_dtypes() | hnp.integer_dtypes() | hnp.boolean_dtypes(), hnp.array_shapes(min_side=0)
    ),
    st.data(),
)
def test_pickled_arrays_read_back_in_every_protocol_and_order(tmp_path_factory, array, data):
    array = array.transpose(data.draw(st.permutations(range(array.ndim))))
    content = pickle.dumps({"a": [array], "b": np.float32(1.5), "c": {2}}, data.draw(st.integers(2, 5)))
    (path := tmp_path_factory.getbasetemp() / "any.pkl").write_bytes(content)
    found = read_pickle(path)
    assert np.array_equal(found["a"][0], array, equal_nan=True)
    assert (found["b"], found["c"]) == (1.5, {2})


@given(st.tuples(*[st.integers(-3, 3)] * 3).filter(any), st.tuples(*[st.floats(-2, 2)] * 3))
def test_any_up_is_turned_and_never_mirrored(up, ground_m):
    turn = upright(up, ground_m)
    assert np.linalg.det(turn) == pytest.approx(1)
    assert np.allclose(
        scene.moved(turn, np.add(ground_m, [[0, 0, 0], up]))[:, 2], [0, np.linalg.norm(up)], atol=1e-7
    )


def test_hands_that_begin_together_are_told_apart():
    apart_m = np.linspace(0, 1, 20)[:, None, None] * [[-0.1, 0, 0], [0.1, 0, 0]]
    tips_m = np.array([[0, 0, 0.01], [0.03, 0, 0.01]]) + apart_m
    assert np.allclose(hand_tools(scene.hand_points(tips_m, 15), tips_m[0], None).tips_m, tips_m)
    assert hand_tools(scene.hand_points(tips_m, 15), tips_m[0], 1).tips_m.shape[1] == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({}, "either --from"),
        ({"format": "colmap"}, "the choices are gs-dynamics"),
        ({"format": "phystwin"}, "final_data.pkl"),
        ({"format": "pgnd", "hands": 2}, "--hands does not apply"),
        ({"format": "gs-dynamics", "tool_length_m": 170}, "in metres"),
        ({"format": "pgnd", "every": 0}, "--every must be at least 1"),
    ],
)
def test_bad_flags_are_named(tmp_path, flags, cause):
    with pytest.raises(BadInput, match=cause):
        convert(tmp_path, out=tmp_path / "out", **flags)


def test_a_full_disk_leaves_nothing_and_nothing_is_overwritten(tmp_path, monkeypatch):
    def full(*_):
        raise OSError("the disk is full")

    scene.pgnd_clip(tmp_path / "clip")
    (out := tmp_path / "out").mkdir()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(importing, "report", full)
        convert(tmp_path / "clip", "pgnd", out)
    assert {path.name for path in out.iterdir()} <= {".lock"}
    assert Dataset(convert(tmp_path / "clip", "pgnd", out)).manifest()["rig"] == "pgnd"
    with pytest.raises(BadInput, match="nothing is overwritten"):
        convert(tmp_path / "clip", "pgnd", out)
