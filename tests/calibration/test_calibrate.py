import json
import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.calibration import errors, real_photos
from calibration.board import BoardFinder, drawing, why_not_found
from calibration.first_guess import require_varied
from calibration.solve import Setup, solve
from dyg2t_robot.calibrate import calibrate
from dyg2t_robot.calibrations import current, read_calibration
from dyg2t_robot.config import load_settings
from dyg2t_robot.episodes.photos import Photos
from dyg2t_robot.errors import BadInput
from hardware.transforms import rigid


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    (rig := tmp_path_factory.mktemp("rig") / "rig.yaml").write_text("arm: {kind: sim}")
    return calibrate(rig, seed=8000)


@pytest.fixture(scope="module")
def problem(simulated, settings):
    photos, rig = Photos.open(simulated / "photos"), settings.rig
    lenses = photos.index.cameras
    return Setup(lenses, dict.fromkeys(lenses, 0.001), rig.board, rig.tool), photos.views(rig.board)


def require_true(calibration, settings):
    off = errors(calibration, settings)
    assert max(off["position_mm"], off["tool_mm"]) < 2
    assert off["angle_deg"] < 0.2


def test_a_simulated_calibration_ends_near_the_truth(simulated, settings):
    require_true(read_calibration(simulated), settings)
    for camera in json.loads((simulated / "calibration.json").read_text())["report"]["cameras"].values():
        assert 0.05 < camera["held_out_mm"] < 1.5
        assert 0.01 < camera["held_out_depth_mm"] < 1.5
    assert cv2.imread(str(simulated / "calibration.png")).std() > 10


def test_a_real_rig_never_takes_a_simulated_calibration(simulated):
    (rig := simulated.parents[1] / "real.yaml").write_text(
        "arm: {kind: xarm, address: 127.0.0.1}\ncameras: {a: 1}"
    )
    with pytest.raises(BadInput, match="holds no calibration"):
        current(load_settings(rig=rig).rig)


def test_a_wrong_print_scale_depth_scale_or_knocked_view_does_no_harm(problem, settings):
    setup, views = problem
    board = setup.board.model_copy(update={"square_m": 1.03 * setup.board.square_m})
    views = [
        replace(
            v,
            sightings={
                n: replace(s, on_board_m=1.02 * s.on_board_m, on_table_m=1.02 * s.on_table_m)
                for n, s in v.sightings.items()
            },
        )
        for v in views
    ]
    views[5] = replace(
        views[5], base_from_flange=rigid(np.zeros(3), np.array([0.02, 0, 0])) @ views[5].base_from_flange
    )
    solution = solve(replace(setup, board=board), views)
    require_true(solution.calibration, settings)
    assert solution.report["left_out"] == [views[5].name]
    assert solution.report["square_mm"] == pytest.approx(44, abs=0.2)
    for camera in solution.calibration.cameras.values():
        assert camera.depth_unit_m == pytest.approx(0.001 / 1.02, rel=0.003)


def test_depth_that_sits_askew_to_colour_is_registered(problem):
    setup, views = problem
    askew = rigid(np.array([0.006, 0, 0]), np.array([0.004, 0, 0]))

    def bent(seen):
        return replace(seen, on_board_m=seen.on_board_m @ askew[:3, :3].T + askew[:3, 3])

    views = [
        replace(v, sightings={n: bent(s) if n == "camera_0" else s for n, s in v.sightings.items()})
        for v in views
    ]
    assert solve(setup, views).report["cameras"]["camera_0"]["held_out_depth_mm"] < 0.6


def test_a_wrong_tool_or_poses_of_other_photos_are_refused(problem):
    setup, views = problem
    with pytest.raises(BadInput, match=r"measures 0\.1[67]\d m from the flange"):
        solve(replace(setup, tool=setup.tool.model_copy(update={"length_m": 0.12})), views)
    held = [view for view in views if view.kind == "held"]
    shifted = [
        replace(a, base_from_flange=b.base_from_flange)
        for a, b in zip(held, held[1:] + held[:1], strict=True)
    ]
    with pytest.raises(BadInput, match=r"slip|fixed to the tool"):
        solve(setup, shifted + [view for view in views if view.kind != "held"])


@pytest.mark.parametrize(
    ("turns", "shifts", "count", "cause"),
    [
        ([0, 0, 1], 1, 12, "one axis only"),
        ([0, 0, 0], 1, 12, "no axis"),
        ([1, 1, 1], 0, 12, "one place"),
        ([1, 1, 1], 1, 5, "8 are needed"),
    ],
)
def test_degenerate_poses_are_refused(turns, shifts, count, cause):
    rng = np.random.default_rng(0)
    poses = [rigid(rng.normal(0, 0.3, 3) * turns, rng.normal(0, 0.1, 3) * shifts) for _ in range(count)]
    with pytest.raises(BadInput, match=cause):
        require_varied(poses)


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("legacy", [False, True])
def test_every_kind_of_print_is_read(settings, legacy, inverted):
    image = np.pad(drawing(settings.rig.board, 88, legacy), 50, constant_values=255)
    ids, pixels = BoardFinder(settings.rig.board).find(255 - image if inverted else image)
    rows, columns = np.divmod(ids, 5)
    assert len(ids) == 15
    assert pixels == pytest.approx(63.5 + 88 * (1 + np.column_stack([columns, rows])), abs=0.2)


@pytest.mark.parametrize(
    "wrong", [{"columns": 4, "rows": 6}, {"dictionary": "DICT_5X5_50"}, {"columns": 9, "rows": 5}]
)
def test_a_wrong_board_setting_is_named(settings, wrong):
    image, board = (
        np.pad(drawing(settings.rig.board, 88), 50, constant_values=255),
        settings.rig.board.model_copy(update=wrong),
    )
    assert BoardFinder(board).find(image) is None
    assert "columns: 6, board.rows: 4 and board.dictionary: DICT_4X4" in why_not_found(board, image)


def test_the_printed_board_has_its_true_size_and_fits_on_a4_and_letter(tmp_path):
    content = calibrate(print_board=tmp_path / "board.pdf").read_bytes()
    points = re.search(rb"MediaBox \[ 0 0 ([\d.]+) ([\d.]+)", content).groups()
    width_mm, height_mm = (float(each) / 72 * 25.4 for each in points)
    assert (width_mm, height_mm) == pytest.approx((6 * 44 + 14, 4 * 44 + 14), abs=0.2)
    assert width_mm < 279.4 and height_mm < 210
    with pytest.raises(BadInput, match="exists"):
        calibrate(print_board=tmp_path / "board.pdf")


def test_real_photos_agree_better_than_with_their_reference(public_data):
    for pair in real_photos(public_data / "charuco").values():
        assert np.less(pair["ours"], pair["reference"]).all()  # in millimetres and in degrees
        assert pair["held_out"][0] < pair["reference"][0]


def test_a_folder_of_photos_as_users_save_them(public_data, tmp_path):
    photos = shutil.copytree(public_data / "charuco", tmp_path / "é photos")
    (photos / "cam0_23.png").rename(photos / "cam0_23.PNG")
    report = json.loads((calibrate(photos=photos, out=tmp_path / "out") / "calibration.json").read_text())[
        "report"
    ]
    assert (report["cameras"]["cam0"]["views"], report["square_mm"]) == (4, pytest.approx(54))
    (photos / "charuco.toml").unlink()
    with pytest.raises(BadInput, match=r"columns: 4, board\.rows: 5 and board\.dictionary: DICT_4X4"):
        calibrate(photos=photos, out=tmp_path / "wrong")
    (photos / "cam1_29.png").write_bytes(b"damaged")
    with pytest.raises(BadInput, match=r"cam1_29\.png"):
        calibrate(photos=photos, out=tmp_path / "damaged")
