import json
import shutil

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dyg2t_robot.convert import convert
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.errors import BadInput
from hardware.optics import Lens
from hardware.transforms import angle_between
from tests.importers.rgbd_scene import (
    HEIGHT,
    INTRINSICS,
    WIDTH,
    create_camera,
    render_rope,
    write_camera,
    write_frame,
    write_image,
)

CAMERA = create_camera()
OTHER_CAMERA = create_camera((-0.3, 0.2, 0.5))


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


def convert_episodes(source, **flags):
    return Dataset(convert(source, "rgbd", source.with_name("data"), **flags)).episodes()


def read_object_points(episode):
    """Return, for each frame, the first camera's masked pixels in the world frame."""
    name, camera = next(iter(episode.calibration.cameras.items()))
    return [
        (camera.pose[:3, 3] + camera.depth_unit_m * item.frames[name].depth[..., None] * camera.rays())[
            item.masks[name]
        ]
        for item in episode.snapshots()
    ]


def assert_rope_positions(episode, expected_y_m):
    for points_m, y_m in zip(read_object_points(episode), expected_y_m, strict=True):
        radii_m = np.linalg.norm(points_m[:, 1:] - [y_m, 0.01], axis=1)
        assert np.abs(radii_m - 0.01).max() < 0.0015


def write_table(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def test_convert_unpadded_numbers_keeps_natural_order(source):
    expected_y_m = np.linspace(-0.05, 0.06, 12)
    (episode,) = convert_episodes(write_camera(source, rope_y_m=expected_y_m), fps=10)
    assert_rope_positions(episode, expected_y_m)
    assert [item.time_s for item in episode.snapshots()] == pytest.approx(np.arange(12) / 10)


def test_convert_files_as_people_save_them_gives_same_scene(source):
    for index, y_m in enumerate((0.0, 0.03)):
        rgb, depth_m, mask = render_rope(CAMERA, y_m)
        color = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA if index else cv2.COLOR_RGB2GRAY)
        write_image(source / "Color" / f"color_{index:03d}.PNG", color)
        write_image(source / "depth" / f"depth_{index}.PNG", np.round(1000 * depth_m).astype(np.uint16))
        write_image(source / "masks" / f"{index}.png", mask.astype(np.uint8))
    for name in ("Color/._color_000.PNG", "Color/Thumbs.db", "depth/.DS_Store", "depth/notes.txt"):
        (source / name).write_text("junk")
    (source / "camera.json").write_text(CAMERA.model_dump_json(), "utf-8-sig")
    (source / "Times.CSV").write_text("frame;Time (s)\r\n0;0,5\r\n1;0,75\r\n\r\n", "utf-8-sig")
    (episode,) = convert_episodes(source)
    assert_rope_positions(episode, (0.0, 0.03))
    assert [item.time_s for item in episode.snapshots()] == [0.5, 0.75]


@pytest.mark.parametrize(("dtype", "unit_m"), [(np.float32, 1.0), (np.float64, 0.001), (np.int32, 0.0001)])
def test_convert_npy_depth_keeps_tenths_of_millimeter(source, dtype, unit_m):
    shutil.rmtree(write_camera(source, depth_unit_m=unit_m) / "depth")
    expected_m = render_rope(CAMERA)[1]
    depth = (expected_m / unit_m).astype(dtype)
    depth[0, 0], expected_m[0, 0] = (-1 if dtype is np.int32 else np.nan), 0
    (source / "depth").mkdir()
    np.save(source / "depth" / "0.npy", depth[..., None])
    (episode,) = convert_episodes(source)
    stored = next(episode.snapshots()).frames["camera_0"].depth
    assert np.abs(stored * episode.calibration.cameras["camera_0"].depth_unit_m - expected_m).max() < 1.1e-4


def test_convert_distorted_images_gives_pinhole_images(source):
    lens = Lens(**INTRINSICS, width=WIDTH, height=HEIGHT, distortion=(-0.3, 0.05, 0.002, 0.001, 0.0))
    slopes = lens.slopes(np.stack(np.meshgrid(range(WIDTH), range(HEIGHT)), -1).reshape(-1, 2))
    rays = np.column_stack([slopes, np.ones(len(slopes))]).reshape(HEIGHT, WIDTH, 3) @ CAMERA.pose[:3, :3].T
    write_camera(source, distortion=lens.distortion)
    write_frame(source, 0, *render_rope(CAMERA, -0.15, rays))
    snapshot = next(convert_episodes(source)[0].snapshots())
    _, expected_m, expected_mask = render_rope(CAMERA, -0.15)
    frame, raw_error = (
        snapshot.frames["camera_0"],
        (render_rope(CAMERA, -0.15, rays)[2] ^ expected_mask).sum(),
    )
    for mask in (snapshot.masks["camera_0"], frame.rgb[..., 1] < 95):
        assert (mask ^ expected_mask).sum() < raw_error / 3
    assert np.percentile(np.abs(frame.depth / 1000 - expected_m), 95) < 0.0015


def test_convert_masks_on_most_frames_keeps_every_frame(source):
    (write_camera(source, rope_y_m=[0, 0, 0]) / "mask" / "1.png").unlink()
    assert [bool(item.masks) for item in convert_episodes(source)[0].snapshots()] == [True, False, True]


def test_convert_cameras_with_different_views_gives_one_episode(source):
    write_camera(source / "left", CAMERA, rope_y_m=[0, 0.01, 0.02])
    write_camera(source / "right", OTHER_CAMERA, rope_y_m=[0, 0.01, 0.02])
    shutil.rmtree(source / "right" / "depth")
    (source / "right" / "color" / "1.png").unlink()
    (source / "left" / "color" / "1.png").unlink()
    (episode,) = convert_episodes(source)
    assert list(episode.calibration.cameras) == ["camera_left", "camera_right"]
    assert_rope_positions(episode, (0, 0.02))


def test_convert_directory_of_recordings_numbers_episodes_in_natural_order(source, capsys):
    write_camera(source / "take10", rope_y_m=[0.05])
    write_camera(source / "take2", rope_y_m=[-0.05])
    first, second = convert_episodes(source)
    assert_rope_positions(first, [-0.05])
    assert_rope_positions(second, [0.05])
    assert "take10 -> episode_0001" in capsys.readouterr().out


@pytest.mark.parametrize("has_mask", [True, False])
def test_convert_missing_pose_with_noise_and_larger_floor_finds_table(source, has_mask):
    rgb, depth_m, mask = render_rope(CAMERA)
    table_m = CAMERA.pose[:3, 3] + depth_m[..., None] * CAMERA.rays()
    is_floor = (np.abs(table_m[..., :2]) > [0.2, 0.15]).any(-1)
    assert is_floor.mean() > 0.5
    depth_m = depth_m * np.where(is_floor, 2.5, 1) + np.random.default_rng(0).normal(0, 0.002, depth_m.shape)
    write_frame(write_camera(source, world_from_camera=None), 0, rgb, depth_m, mask)
    if not has_mask:
        shutil.rmtree(source / "mask")
    pose = convert_episodes(source)[0].calibration.cameras["camera_0"].pose
    assert pose[2] == pytest.approx(CAMERA.pose[2], abs=0.002)
    assert np.linalg.norm(pose[:2, 3]) == pytest.approx(np.linalg.norm(CAMERA.pose[:2, 3]), abs=0.01)
    assert pose[1, 0] == pytest.approx(0, abs=1e-9)


def test_convert_missing_poses_of_fixed_camera_share_first_origin(source):
    camera = create_camera((0, -0.3, 0.45))
    for name, y_m in (("a", 0.04), ("b", -0.05)):
        write_camera(source / name, camera, [y_m], world_from_camera=None)
    first_m, second_m = (read_object_points(episode)[0].mean(0) for episode in convert_episodes(source))
    assert np.linalg.norm(first_m[:2]) < 0.015
    assert second_m[1] - first_m[1] == pytest.approx(-0.09, abs=0.002)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"fx": None}, "missing key `fx`"),
        ({"depth_unit_m": None}, "missing key `depth_unit_m`"),
        ({"fy": "wide"}, "invalid `fy`"),
        ({"distortion": [0.1]}, "invalid `distortion`"),
        ({"width": 640, "height": 480}, "for 640×480 images"),
        ({"width": None, "height": None, "cx": 320, "cy": 240}, "another resolution"),
        ({"depth_unit_m": 1.0}, "at z = 0 with 0.001"),
        ({"depth_unit_m": 0.0001}, "at z = 0 with 0.001"),
        ({"depth_unit_m": 1.0, "world_from_camera": None}, "0.001 gives 0.5"),
        ({"world_from_camera": np.linalg.inv(CAMERA.pose).tolist()}, "is inverted"),
        ({"world_from_camera": CAMERA.pose.T.tolist()}, "transposed"),
        ({"world_from_camera": (CAMERA.pose * [1, -1, -1, 1]).tolist()}, "OpenGL"),
        ({"world_from_camera": (np.diag([1, -1, -1, 1]) @ CAMERA.pose).tolist()}, "z axis points down"),
        ({"world_from_camera": (CAMERA.pose * [1, 1, 1, 1000])[:3].tolist()}, "give metres"),
        (
            {"world_from_camera": (CAMERA.pose + 0.1 * np.outer([0, 0, 1, 0], [0, 0, 0, 1])).tolist()},
            "z = 0.100",
        ),
    ],
)
def test_convert_faulty_camera_file_names_cause(source, overrides, cause):
    with pytest.raises(BadInput, match=cause):
        convert_episodes(write_camera(source, **overrides))
    assert not source.with_name("data").exists()


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("depth/0.png", np.full((HEIGHT, WIDTH), 200, np.uint8), "not 16-bit"),
        ("depth/0.png", np.full((120, 160), 500, np.uint16), "160×120"),
        ("mask/0.png", ~render_rope(CAMERA)[2] * np.uint8(255), "seems inverted"),
        ("color/00.jpg", render_rope(CAMERA)[0], "name the same frame"),
    ],
)
def test_convert_faulty_image_names_cause(source, name, image, cause):
    write_image(write_camera(source) / name, image)
    with pytest.raises(BadInput, match=cause):
        convert_episodes(source)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("times.csv", "time_s\n0\n1\n2", "3 rows, but the recording has 2 frames"),
        ("times.csv", "time_s\n1\n1", "line 3: time_s must be greater"),
        ("times.csv", "time_s\n0\n33000000", "must be in seconds"),
        ("tool.csv", "time_s,x,y\n0,0,0\n1,0,0", "no column `z`"),
        ("tool.csv", "time_s,x,y,z,qw\n0,0,0,0,1\n1,0,0,0,1", "no column `qx`"),
        ("tool.csv", "time_s,x,y,z\n0,100,0,5\n1,120,0,5", "must be in metres"),
        ("tool.csv", "time_s,x,y,z\n900,0,0,0\n901,0,0,0", "one clock"),
        ("tool.csv", "time_s,x,y,z,closed\n0,0,0,0,0.4\n1,0,0,0,1", "line 2: `closed` must be 0, 1"),
    ],
)
def test_convert_faulty_table_names_cause(source, name, text, cause):
    (write_camera(source, rope_y_m=[0, 0]) / name).write_text(text)
    with pytest.raises(BadInput, match=cause):
        convert_episodes(source)


def test_convert_rig_with_missing_pose_names_camera(source):
    write_camera(source / "cam0")
    write_camera(source / "cam1", OTHER_CAMERA, world_from_camera=None)
    with pytest.raises(BadInput, match=r"cam1.camera\.json has no world_from_camera"):
        convert_episodes(source)


def test_convert_tool_table_interpolates_pose_to_frames(source):
    write_camera(source, rope_y_m=[0] * 3)
    write_table(source / "times.csv", "time_s", [[10.25], [10.75], [13.0]])
    # The second quaternion is negated, which is the same quarter turn about z.
    rows = [[10, 0, 0, 0.01, "false", 1, 0, 0, 0], [10.5, 0.05, 0, 0.01, "true", -0.92388, 0, 0, -0.38268]]
    rows.append([11, 0.1, 0, 0.01, "true", 0.70711, 0, 0, 0.70711])
    write_table(source / "tool.csv", "time_s, x, y, z, closed, qw, qx, qy, qz", rows)
    arrays = convert_episodes(source)[0].read_tool_arrays([10.25, 10.75, 13.0])
    np.testing.assert_allclose(arrays["tools"][:, 0, 0], [0.025, 0.075, np.nan])
    assert arrays["grasped"][:, 0].tolist() == [False, True, False]
    rotations = Rotation.from_quat(arrays["tool_wxyz"][:2, 0], scalar_first=True)
    assert rotations.as_rotvec(degrees=True)[:, 2] == pytest.approx([22.5, 67.5], abs=0.01)


def test_convert_tool_with_two_strokes_writes_two_moves(source):
    write_camera(source, rope_y_m=[0] * 10)
    y_m = [-0.1, -0.1, -0.08, -0.06, -0.06, -0.06, -0.04, -0.02, -0.02, -0.02]
    write_table(source / "tool.csv", "time_s,x,y,z", [[i / 2, 0, y, 0.005] for i, y in enumerate(y_m)])
    (episode,) = convert_episodes(source, fps=2)
    assert [item.move for item in episode.snapshots()] == [-1, 0, 0, 0, -1, 1, 1, 1, -1, -1]
    moves = [json.loads((path / "move.json").read_text()) for path in episode.moves()]
    assert [(move["kind"], move["start"][1], move["end"][1]) for move in moves] == [
        ("push", -0.1, -0.06),
        ("push", -0.06, -0.02),
    ]


def test_convert_real_cable_without_pose_recovers_given_plane(public_data, source):
    shutil.copytree(public_data / "d405-cable" / "frame_11", source, copy_function=shutil.copyfile)
    content = json.loads((source / "camera.json").read_text())
    expected = np.array(content.pop("world_from_camera"))
    (source / "camera.json").write_text(json.dumps(content))
    pose = convert_episodes(source)[0].calibration.cameras["camera_0"].pose
    assert angle_between(pose, expected) < np.radians(1)
    assert pose[2, 3] == pytest.approx(expected[2, 3], abs=0.002)


def test_convert_real_color_video_keeps_cameras_and_frames(public_data, tmp_path):
    (episode,) = Dataset(convert(public_data / "block-video", "rgbd", tmp_path, "toy")).episodes()
    assert list(episode.calibration.cameras) == ["camera_0", "camera_1", "camera_2"]
    times_s = [entry.camera_times_s["camera_0"] for _, _, entry in episode.read_frame_entries()]
    assert times_s == np.loadtxt(public_data / "block-video" / "times.csv", skiprows=1).tolist()
