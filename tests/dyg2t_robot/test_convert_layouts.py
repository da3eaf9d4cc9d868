"""One known scene, written in each project's layout with none of the product's geometry, and read back."""

import json
import pickle
import struct
from functools import cache

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dyg2t_robot import config
from dyg2t_robot.convert import convert
from dyg2t_robot.dynamics.training import split
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.tracks import load_tracks

FRAMES, WIDTH, HEIGHT, RADIUS_M = 6, 256, 192, 0.012
K = np.array([[290.0, 0, 127.5], [0, 300, 95.5], [0, 0, 1]])
# A hook that slides, well outside the default workspace. No mirror or half turn maps it onto itself.
_ALONG = np.linspace(0, 1, 60)
_HOOK_M = np.column_stack([0.6 + 0.28 * _ALONG, 0.4 + 0.1 * _ALONG**3, np.full(60, RADIUS_M)])
POINTS_M = _HOOK_M + np.arange(FRAMES)[:, None, None] * [0.002, 0.004, 0]
TIPS_M = POINTS_M[:, [0, -1]] + [0, 0, 0.01]
TURNS = Rotation.from_euler("xyz", [[170, 10, 20 + 9 * t] for t in range(FRAMES)], degrees=True).as_matrix()
EYES_M = np.array([[1.1, 0.7, 0.5], [0.4, 0.8, 0.45], [0.7, 0.0, 0.55]])
# Each takes our world into theirs.
Z_DOWN = np.diag([1.0, -1, -1, 1])
Y_DOWN = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0.3], [0, -1, 0, 0], [0, 0, 0, 1]])


_load_settings = cache(config.load_settings)


@pytest.fixture(autouse=True)
def presets_read_once(monkeypatch):
    """Parsing them takes longer than converting this scene."""
    monkeypatch.setattr(config, "load_settings", _load_settings)


def moved(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def pose(camera):
    forward = [0.75, 0.44, 0] - EYES_M[camera]
    right = np.cross(forward, [0, 0, 1])
    axes = [axis / np.linalg.norm(axis) for axis in (right, np.cross(forward, right), forward)]
    return np.vstack([np.column_stack([*axes, EYES_M[camera]]), [0, 0, 0, 1]])


def w2c(theirs, camera):
    return np.linalg.inv(theirs @ pose(camera))


@cache
def picture(camera, frame):
    """BGR, depth in millimetres and mask, of a ball at each point."""
    rays = (
        np.dstack([*np.meshgrid(range(WIDTH), range(HEIGHT)), np.ones((HEIGHT, WIDTH))]) @ np.linalg.inv(K).T
    )
    depth_m = -EYES_M[camera, 2] / (rays @ pose(camera)[2, :3])
    bgr, mask = np.full((HEIGHT, WIDTH, 3), 120, np.uint8), np.zeros((HEIGHT, WIDTH), np.uint8)
    for index, centre in enumerate(moved(np.linalg.inv(pose(camera)), POINTS_M[frame])):
        column, row, _ = (K @ centre / centre[2]).astype(int)
        near = slice(row - 10, row + 11), slice(column - 10, column + 11)
        square, along = (rays[near] ** 2).sum(-1), rays[near] @ centre
        inside = along**2 - square * (centre @ centre - RADIUS_M**2)
        hit_m = (along - np.sqrt(np.abs(inside))) / square
        hit = (inside > 0) & (hit_m < depth_m[near])
        depth_m[near][hit], mask[near][hit], bgr[near][hit] = (
            hit_m[hit],
            255,
            (20, 40 * (index // 4 % 3), 220),
        )
    return bgr, (1000 * depth_m).round().astype(np.uint16), mask


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".png", ".jpg"):
        path.write_bytes(cv2.imencode(path.suffix, content)[1])
    elif isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif path.suffix == ".npz":
        np.savez(path, **content)
    elif path.suffix == ".json":
        path.write_text(json.dumps(content, default=np.ndarray.tolist))
    elif path.suffix == ".pkl":
        path.write_bytes(pickle.dumps(content))
    else:
        {".npy": np.save, ".txt": np.savetxt}[path.suffix](path, content)


def shots():
    return [(camera, frame, *picture(camera, frame)) for camera in range(3) for frame in range(FRAMES)]


def params(points):
    """With a background Gaussian and a transparent one, which are no tracks."""
    means = np.concatenate([np.full((len(points), 2, 3), 3.0), points], 1)
    segments, logits = np.tile([1.0, 0, 0], (means.shape[1], 1)), np.ones((means.shape[1], 1))
    segments[0], logits[1] = (0, 0, 1), -2
    return {"means3D": means, "seg_colors": segments, "logit_opacities": logits}


def gs_dynamics(base, episode="episode_00", tracks=None):
    folder = base / "data" / "rope" / episode
    for camera, frame, bgr, depth, mask in shots():
        put(folder / f"camera_{camera}/{frame:06d}.jpg", bgr)
        put(folder / f"camera_{camera}/{frame:06d}_depth.png", depth)
        put(folder / f"camera_{camera}/seg/seg_{frame:06d}.png", mask)
        put(folder / f"camera_{camera}/camera_params.npy", K[[0, 1, 0, 1], [0, 1, 2, 2]])
        put(folder / f"camera_{camera}/camera_extrinsics.npy", w2c(Z_DOWN, camera))
    turn, base_m, lines = Rotation.from_euler("z", 0.7).as_matrix(), np.array([0.2, 0.1, 0]), []
    for tip_m, tool in zip(TIPS_M[:, 0], TURNS, strict=True):
        yaw_pitch_roll = Rotation.from_matrix(turn.T @ tool).as_euler("ZYX", degrees=True)
        flange_mm = 1000 * turn.T @ (tip_m - 0.17 * tool[:, 2] - base_m)
        lines.append(json.dumps({"joint_angles": [0] * 6, "pose": [*flange_mm, *yaw_pitch_roll[::-1]]}))
    put(folder / "actions.txt", "\n".join(lines) + "\n")
    handeye = {"R_base2world": Z_DOWN[:3, :3] @ turn, "t_base2world": moved(Z_DOWN, base_m)}
    put(folder / "calibration_handeye_result.pkl", handeye)
    if tracks:  # They begin at the second picture.
        points_m = moved(Z_DOWN, POINTS_M[1:])
        names = [[f"camera_2/foreground/foreground_{frame:06d}.png"] for frame in range(1, FRAMES)]
        put(folder / "train_meta.json", {"fn": names})
        output = base / "ckpts" / "exp_rope" / episode / "rope" / episode
        put(output / tracks, params(points_m) if tracks == "params.npz" else points_m)
    return folder


def robot_rows(frame, arms, tips_m=None):
    tips_m = moved(Z_DOWN, TIPS_M[frame] if tips_m is None else tips_m)
    rows = [np.vstack([tip_m, (Z_DOWN[:3, :3] @ TURNS[frame]).T]) for tip_m in tips_m[:arms]]
    return np.vstack([*rows, [800 * (frame < 2), 700 * (arms - 1), 0]]) if arms else tips_m[0]


def pgnd_episode(root, folder, arms):
    """Raw, unless the calibration's `root` is the episode's own folder."""
    inverses, is_raw = np.array([w2c(Z_DOWN, camera) for camera in range(3)]), root != folder
    put(root / "calibration/intrinsics.npy", np.array([K] * 3))
    put(root / "calibration/rvecs.npy", np.array([cv2.Rodrigues(one[:3, :3])[0] for one in inverses]))
    put(root / "calibration/tvecs.npy", inverses[:, :3, 3:])
    for camera, frame, *images in shots():
        for image, name in zip(
            images, ("rgb/%06d.jpg", "depth/%06d.png", "mask/%06d.png")[: 3 - is_raw], strict=False
        ):
            put(folder / f"camera_{camera}" / (name % frame), image)
    times_s = 1734933804 + np.arange(FRAMES) / 25
    stamps = np.repeat(times_s[:, None], 3, 1)
    put(folder / "timestamps.txt", np.hstack([0 * stamps + 7, 0 * stamps, stamps]) if is_raw else stamps)
    for frame, time_s in enumerate(times_s):
        for off in (-0.25, 0.125) if is_raw else ():
            tips_m = TIPS_M[frame] + off * (TIPS_M[1] - TIPS_M[0])
            put(root / f"robot/{time_s + off / 25:.3f}.txt", robot_rows(frame, arms, tips_m))
        if not is_raw:
            put(root / f"robot/{frame:06d}.txt", robot_rows(frame, arms))
    return folder


def pgnd_clip(folder, episode=0, first=0, arms=2):
    frames = range(first, first + 4)
    rows = np.array([robot_rows(frame, arms) for frame in frames])
    blocks = rows[:, :-1].reshape(4, arms, 4, 3)
    put(folder / "traj.npz", {"xyz": moved(Z_DOWN, POINTS_M[frames])})
    put(folder / "eef_traj.txt", (blocks[:, :, 0] - [0, 0, 0.01]).reshape(4, -1))
    put(folder / "eef_rot.txt", blocks[:, :, 1:].reshape(4, -1))
    put(folder / "eef_gripper.txt", rows[:, -1, :arms] / 800)
    put(folder / "meta.txt", [episode, first, first + 4])


def hand_points(tips_m, count):
    """Three fingertips around each tip, and the rest of the hand above them."""
    rest_m = np.random.default_rng(0).uniform([-0.04, -0.02, 0.05], [0.04, 0.02, 0.16], (count - 3, 3))
    hand_m = np.vstack([[[0.008, 0, 0], [-0.004, 0.006, 0], [-0.004, -0.006, 0]], rest_m])
    return (tips_m[:, None] + hand_m[:, None]).reshape(len(tips_m), -1, 3)


def phystwin(case, hands=2, steps=(8, 8, 8)):
    """With no hands, a recording that has no final data. `steps` numbers each camera's first picture."""
    for camera, frame, bgr, depth, mask in shots():
        number = frame + (0 if hands else steps[camera])
        put(case / f"color/{camera}/{number}.png", bgr)
        put(case / f"depth/{camera}/{number}.npy", depth)
        put(case / f"mask/{camera}/{camera % 2}/{number}.png", mask)
        put(case / f"mask/{camera}/{1 - camera % 2}/{number}.png", mask[::-1, ::-1])
        put(case / f"mask/mask_info_{camera}.json", {camera % 2: "twine", 1 - camera % 2: "hand"})
    put(case / "calibrate.pkl", [Z_DOWN @ pose(camera) for camera in range(3)])
    meta = {"intrinsics": [K] * 3, "WH": [WIDTH, HEIGHT], "fps": 20}
    stamps = {c: {steps[c] + t: 99 + t / 20 + c / 200 for t in range(FRAMES)} for c in range(3)}
    put(case / "metadata.json", meta | ({"frame_num": FRAMES} if hands else {"recording": stamps}))
    if hands:
        seen, trusted = np.ones((2, FRAMES, 60), bool)
        seen[2, 5] = trusted[1:3, 5] = trusted[2:4, 9] = trusted[-1] = False
        final = {"object_points": moved(Z_DOWN, POINTS_M) * seen[..., None], "object_visibilities": seen}
        final["controller_points"] = moved(Z_DOWN, hand_points(TIPS_M[:, :hands], 30 // hands))
        put(
            case / "final_data.pkl",
            final | {"object_motions_valid": trusted, "surface_points": np.zeros((0, 3))},
        )
    return case


def dynamic_gaussians(base, fitted=False, per_metre=1, theirs=Y_DOWN):
    """A fourth camera, listed first, is in the first time step alone."""
    folder, steps = base / "data" / "juggle", [(9, 0, 1, 2)] + [(0, 1, 2)] * (FRAMES - 1)
    for camera, frame, bgr, _, mask in [*shots(), (9, 0, *picture(0, 0))]:
        put(folder / f"ims/{camera}/{frame:06d}.jpg", bgr)
        put(folder / f"seg/{camera}/{frame:06d}.png", mask // 255)
    inverses = np.array([w2c(theirs, camera) for camera in range(3)])
    inverses[:, :3, 3] *= per_metre
    meta = {"w": WIDTH, "h": HEIGHT, "k": [[K for _ in step] for step in steps]}
    meta["w2c"] = [[inverses[camera % 3] for camera in step] for step in steps]
    meta["fn"] = [[f"{camera}/{frame:06d}.jpg" for camera in step] for frame, step in enumerate(steps)]
    put(folder / "train_meta.json", meta)
    if fitted:
        put(base / "output/exp1/juggle/params.npz", params(per_metre * moved(theirs, POINTS_M)))
    return base


def spring_gaus_rendered(base):
    folder, cameras = base / "data/mpm_synthetic/render/torus", []
    for camera, frame, bgr, _, mask in shots():
        put(folder / f"cam_{camera}/{frame:03d}.png", np.dstack([bgr, mask]))
    for camera in range(3):
        cameras.append({"camera": f"cam_{camera}", "K": K, "c2w": Y_UP @ pose(camera) * [1, -1, -1, 1]})
    put(folder / "camera.json", cameras)
    data = f"H: {HEIGHT}, W: {WIDTH}, FRAME_ALL: {FRAMES}, DT: 3e-2, BC: [[[0, 0.3, 0], [0, 1, 0]]]"
    put(base / "config/mpm_synthetic/torus.yaml", f"DATA: {{{data}}}")
    return folder


def spring_gaus_real(base):
    folder, theirs = base / "data/real_capture", Z_DOWN.copy()
    theirs[2, 3], names, poses = -0.01, ["C0733", "C0787", "C0801"], {}
    for camera, frame, bgr, _, mask in shots():
        put(folder / f"dynamic/videos_images/{names[camera]}/{100 * camera + frame}.jpg", bgr)
        put(folder / f"dynamic/videos_masks/{names[camera]}/{100 * camera + frame}.png", mask)
        inverse = w2c(theirs, camera)
        poses[names[camera]] = {"rvecs": cv2.Rodrigues(inverse[:3, :3])[0], "tvecs": inverse[:3, 3:]}
    put(folder / "dynamic/cameras_calib.json", poses)
    files = {name: [f"{100 * camera + t}.jpg" for t in range(FRAMES)] for camera, name in enumerate(names)}
    put(folder / "dynamic/sequences/bun/0.json", files | {"hit_frame": 3})
    other = struct.pack("<iiQQ3d", 2, 0, 9, 9, 1, 1, 1)
    lens = struct.pack("<iiQQ4d", 1, 1, 4 * WIDTH, 3 * HEIGHT, 4 * K[0, 0], 3 * K[1, 1], 1, 1)
    put(folder / "static/colmap/bun/cameras.bin", struct.pack("<Q", 2) + other + lens)
    data = f"H: {HEIGHT}, W: {WIDTH}, H_S: {3 * HEIGHT}, W_S: {4 * WIDTH}, FREQ: 120"
    put(base / "config/real_capture/bun.yaml", f"DATA: {{{data}, BC: [[[0, 0, -0.01], [0, 0, -1]]]}}")
    return folder


def outcomes(data):
    return json.loads((data / "convert.json").read_text())["recordings"]


def assert_tools(arrays, frames, count, turned=True):
    assert np.allclose(arrays["tools"], TIPS_M[frames, :count], atol=1e-5)
    if turned:
        turns = Rotation.from_quat(arrays["tool_wxyz"].reshape(-1, 4), scalar_first=True).as_matrix()
        assert np.allclose(turns, np.repeat(TURNS[frames], count, 0), atol=1e-5)


def assert_scene(data, step_s, has_depth, has_masks=True, frames=range(FRAMES), cameras=range(3)):
    """Returns the episode's tools."""
    (episode,) = Dataset(data).episodes()
    for camera, index in zip(episode.calibration.cameras.values(), cameras, strict=True):
        assert np.allclose(camera.pose, pose(index), atol=1e-6)
        assert np.allclose([camera.fx, camera.fy, camera.cx, camera.cy], K[[0, 1, 0, 1], [0, 1, 2, 2]])
        assert camera.depth_unit_m == 0.001
    for frame, snapshot in zip(frames, episode.snapshots(), strict=True):
        assert snapshot.time_s == pytest.approx(frame * step_s, abs=1e-6)
        for camera, (name, found) in zip(cameras, snapshot.frames.items(), strict=True):
            bgr, depth, mask = picture(camera, frame)
            assert np.abs(found.rgb[..., ::-1] - bgr.astype(int))[mask > 0].mean() < 20
            assert np.array_equal(found.depth, depth * has_depth)
            assert np.array_equal(snapshot.masks[name], mask > 0) if has_masks else not snapshot.masks
    return dict(np.load(episode.folder / "tools.npz"))


def test_gs_dynamics_pictures(tmp_path):
    gs_dynamics(tmp_path, tracks="params.npz")
    tools = assert_scene(convert(tmp_path, "gs-dynamics", tmp_path / "out", pictures=True), 1 / 15, True)
    assert_tools(tools, range(FRAMES), 1)
    assert not tools["grasped"].any()


@pytest.mark.parametrize(("file", "episode"), [("params.npz", ""), ("param_downsampled.npy", "episode_03")])
def test_gs_dynamics_tracks(tmp_path, file, episode):
    source = gs_dynamics(tmp_path, episode, file)
    (tracks,) = load_tracks(data := convert(source, "gs-dynamics", tmp_path / "out", "cloth"))
    assert np.allclose(tracks.points, POINTS_M[1:], atol=1e-6)
    assert np.allclose(tracks.times, np.arange(1, FRAMES) / 15)
    assert_tools(vars(tracks), range(1, FRAMES), 1)
    assert tracks.grasped.all()
    assert list(outcomes(data)[0]["share_in_masks"].values()) == [1, 1, 1]


@pytest.mark.parametrize(("arms", "is_raw"), [(0, False), (1, True), (2, False), (2, True)])
def test_pgnd_pictures(tmp_path, arms, is_raw):
    folder = tmp_path / "in" / ("1734933804" if is_raw else "episode_0000")
    pgnd_episode(folder.parent if is_raw else folder, folder, arms)
    tools = assert_scene(convert(tmp_path / "in", "pgnd", tmp_path / "out"), 1 / 25, True, not is_raw)
    assert_tools(tools, range(FRAMES), max(arms, 1), turned=arms > 0)
    assert tools["grasped"].T.tolist() == ([[False] * 2 + [True] * 4, [False] * 6][:arms] or [[True] * 6])


@pytest.mark.parametrize("arms", [1, 2])
def test_pgnd_clips(tmp_path, arms):
    pgnd_episode(tmp_path / "in/episode_0007", tmp_path / "in/episode_0007", arms)
    pgnd_clip(tmp_path / "in/sub_episodes_v/episode_0000", 7, 1, arms)
    (tracks,) = load_tracks(data := convert(tmp_path / "in", "pgnd", tmp_path / "out"))
    assert np.allclose(tracks.points, POINTS_M[1:5], atol=1e-6)
    assert np.allclose(np.diff(tracks.times), 1 / 30)
    assert_tools(vars(tracks), range(1, 5), arms)
    assert tracks.grasped[:, 0].tolist() == [False, True, True, True]
    assert list(outcomes(data)[0]["share_in_masks"].values()) == [1, 1, 1]


def test_overlapping_clips_stay_on_one_side_also_in_a_merged_set(tmp_path):
    clips, cut_from = (
        tmp_path / "merged/sub_episodes_v",
        [("a", 0), ("a", 0), ("a", 1), ("a", 1), ("b", 0), ("b", 0)],
    )
    for index, (_, episode) in enumerate(cut_from):
        pgnd_clip(clips / f"episode_{index:04d}", episode, 2 * (index % 2))
    put(clips / "metadata.json", [{"path": f"log/data/{name}/sub_episodes_v"} for name, _ in cut_from])
    files = load_tracks(convert(clips, "pgnd", tmp_path / "out"))
    held_out = {tuple(int(file.name[8:12]) for file in split(files, 0.2, seed)[1]) for seed in range(20)}
    assert held_out == {(0, 1), (2, 3), (4, 5)}


@pytest.mark.parametrize("hands", [1, 2])
def test_phystwin_tracks(tmp_path, hands):
    (tracks,) = load_tracks(data := convert(phystwin(tmp_path / "case", hands), "phystwin", tmp_path / "out"))
    assert np.argwhere(~tracks.valid).tolist() == [[2, 5], [3, 9]]
    assert np.allclose(tracks.points[tracks.valid], POINTS_M[tracks.valid], atol=1e-6)
    assert np.allclose(np.diff(tracks.times), 1 / 20)
    assert_tools(vars(tracks), range(FRAMES), hands, turned=False)
    assert list(outcomes(data)[0]["share_in_masks"].values()) == [1, 1, 1]


def test_phystwin_pictures_of_a_fresh_recording_are_aligned_by_time(tmp_path):
    case = phystwin(tmp_path / "case", 0, steps=(8, 97, 6))
    assert assert_scene(convert(case, "phystwin", tmp_path / "out"), 1 / 20, True)["tools"].shape == (
        FRAMES,
        0,
        3,
    )


def test_dynamic_gaussians_in_centimetres(tmp_path):
    source, flags = dynamic_gaussians(tmp_path / "in", True, 100), {"units": "cm", "fps": 10}
    (tracks,) = load_tracks(convert(source, "dynamic-3d-gaussians", tmp_path / "tracks", **flags))
    assert np.allclose(tracks.points, POINTS_M, atol=1e-6)
    assert (tracks.tools.shape[1], tracks.times[1]) == (0, 0.1)
    assert_scene(
        convert(source, "dynamic-3d-gaussians", tmp_path / "out", pictures=True, **flags), 0.1, False
    )


@pytest.mark.parametrize(("write", "step_s"), [(spring_gaus_rendered, 0.03), (spring_gaus_real, 1 / 120)])
def test_spring_gaus(tmp_path, write, step_s):
    assert_scene(data := convert(write(tmp_path), "spring-gaus", tmp_path / "out"), step_s, False)
    assert list(outcomes(data)[0]["share_in_masks"].values()) == [1, 1, 1]
