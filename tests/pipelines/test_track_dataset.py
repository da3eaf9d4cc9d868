import json
import re
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pytest
import torch

from dyg2t_robot.config import load_settings
from dyg2t_robot.convert import convert
from dyg2t_robot.episodes.recording import Episode
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.pipelines.track_episode import describe_lost_frames, track_episode
from dyg2t_robot.track import track
from dyg2t_robot.tracking.failure import Failure
from dyg2t_robot.workers.attempts import new_files
from tests.importers.rgbd_scene import ROPE_LENGTH_M, render_rope, write_camera, write_image

FORMATS_PAGE = Path(__file__).parents[2] / "docs" / "formats.md"
EPISODE = Path("DATA/episode_0000")
MANIFESTS = {
    path.name: path
    for path in (Path("DATA/dataset.json"), EPISODE / "episode.json", EPISODE / "move_0000/move.json")
}
REMOVED = object()


def read_example(file_name):
    pattern = rf"^### {re.escape(file_name)}\n.*?^```\w+\n(.*?)^```"
    return re.search(pattern, FORMATS_PAGE.read_text(), re.DOTALL | re.MULTILINE)[1]


@pytest.fixture
def quick(config):
    return config("gaussians: {drive: none}")


@pytest.fixture
def documented_dataset(tmp_path, monkeypatch):
    """The examples of formats.md, with images of a rope that moves by 5 mm."""
    monkeypatch.chdir(tmp_path)
    (move_directory := EPISODE / "move_0000").mkdir(parents=True)
    for name, path in MANIFESTS.items():
        path.write_text(read_example(name))
    exec(read_example("tools.npz"), {})
    for index in range(2):
        rgb, depth_m, mask = render_rope(Episode(EPISODE).calibration.cameras["top"], 0.005 * index)
        write_image(move_directory / f"000{index}_top.jpg", rgb[..., ::-1])
        write_image(move_directory / f"000{index}_top_depth.png", np.round(1000 * depth_m).astype(np.uint16))
        write_image(move_directory / f"000{index}_top_mask.png", mask * np.uint8(255))
    return Path("DATA")


def test_track_documented_example_gives_tracks_and_object_file(documented_dataset, quick):
    assert track(documented_dataset, config=quick) == 1
    (tracks,) = load_tracks(documented_dataset)
    assert tracks.valid.all()
    assert tracks.points[..., 1].mean(1) == pytest.approx([0, 0.005], abs=0.002)
    assert tracks.tools[:, 0, 1] == pytest.approx([-0.1, -0.09])
    actual, expected = (
        json.loads((EPISODE / "object.json").read_text()),
        json.loads(read_example("object.json")),
    )
    assert actual.keys() == expected.keys()
    assert actual["length_m"] == pytest.approx(ROPE_LENGTH_M, rel=0.05)
    assert actual["thickness_m"] == pytest.approx(expected["thickness_m"], abs=0.003)
    assert actual["size_m"] == pytest.approx(expected["size_m"], rel=0.15)


@pytest.mark.parametrize(
    ("name", "keys", "value", "cause"),
    [
        ("dataset.json", ["object"], REMOVED, "dataset.json: missing key `object`"),
        ("dataset.json", ["object"], "cable", "invalid `object` 'cable'"),
        ("dataset.json", ["promt"], "cable", "unknown key `promt`"),
        ("dataset.json", ["format_version"], REMOVED, "no format_version"),
        ("episode.json", ["calibration", "cameras", "top", "fx"], REMOVED, "`calibration.cameras.top.fx`"),
        ("move.json", ["frames"], REMOVED, "move.json: missing key `frames`"),
        ("move.json", ["frames", 1, "camera_times_s", "top"], REMOVED, "`frames.1.camera_times_s.top`"),
        ("move.json", ["frames", 1, "camera_times_s", "top"], 0.0, "must rise"),
        ("move.json", ["frames", 1, "camera_times_s", "top"], 0.2, r"tools.npz: `times`\[1\] is 0.1"),
        (
            "move.json",
            ["frames", 0, "arm"],
            {"time_s": 0, "joints_rad": [0] * 6, "tip_m": [0, 0, 0], "moving": False},
            "needs `calibration.mount`",
        ),
    ],
)
def test_track_faulty_manifest_names_key(documented_dataset, name, keys, value, cause):
    content = json.loads(MANIFESTS[name].read_text())
    parent = reduce(lambda section, key: section[key], keys[:-1], content)
    if value is REMOVED:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    MANIFESTS[name].write_text(json.dumps(content))
    with pytest.raises(BadInput, match=re.compile(cause)):
        track(documented_dataset)
    assert not (EPISODE / "tracks.npz").exists()


def test_track_episode_directory_tracks_only_that_episode(tmp_path, quick):
    for name in "ab":
        write_camera(tmp_path / "source" / name)
    data = convert(tmp_path / "source", "rgbd", tmp_path / "data")
    assert track(data / "episode_0001", config=quick) == 1
    assert [path.parent.name for path in data.glob("*/tracks.npz")] == ["episode_0001"]


def test_track_episode_in_cluster_attempt_delivers_object_file(documented_dataset, quick):
    write = partial(track_episode, Episode(EPISODE), load_settings(config=quick), None, torch.device("cpu"))
    assert sum(new_files(write, EPISODE / "tracks.npz")) == pytest.approx(1)
    assert json.loads((EPISODE / "object.json").read_text())["object"] == "rope"


def test_track_late_first_mask_starts_there_with_tools_and_moves(tmp_path, quick):
    source = write_camera(tmp_path / "source", rope_y_m=[0] * 5)
    (source / "mask" / "0.png").unlink()
    rows = [f"{index},0,{y_m},0.005" for index, y_m in enumerate([-0.1, -0.1, -0.1, -0.08, -0.06])]
    (source / "tool.csv").write_text("\n".join(["time_s,x,y,z", *rows]))
    track(data := convert(source, "rgbd", tmp_path / "data", fps=1), config=quick)
    (tracks,) = load_tracks(data)
    assert tracks.times.tolist() == [1, 2, 3, 4]
    assert tracks.move.tolist() == [-1, 0, 0, 0]
    assert tracks.tools[:, 0, 1] == pytest.approx([-0.1, -0.1, -0.08, -0.06])


def test_describe_lost_frames_distinct_messages_reports_commonest_cause():
    failures = [Failure("noise", "3 mm")] * 2 + [Failure("occlusion", f"{n}% hidden") for n in (70, 80, 90)]
    assert describe_lost_frames([*failures, None], 10) == (
        "the object is lost in 6 of 10 frames; in 3 the cause is occlusion: 70% hidden"
    )
