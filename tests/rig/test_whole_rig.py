import json
import struct
from itertools import groupby

import numpy as np
import pytest

from benchmarks.calibration import errors
from dyg2t_robot.calibrations import read_calibration
from dyg2t_robot.control.tasks import make_target
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.film import StoredFilm
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.io.point_clouds import read_cloud, write_cloud
from dyg2t_robot.perception.clouds import chamfer_m
from hardware.loopback import controller as codes


def test_from_cables_to_a_falling_error_through_both_sdks(lab):
    assert lab.with_board().run("calibrate", "--poses", 12) == 0, lab.said
    assert not lab.controller.motions + lab.controller.turns
    calibration = read_calibration(lab.folder / "calibrations" / "0001")
    off = errors(calibration, lab.settings)
    assert max(off["position_mm"], off["tool_mm"]) < 2
    assert off["angle_deg"] < 0.2

    assert lab.with_object(calibrated=False).run("doctor") == 0, lab.said
    assert lab.collect(2, "--yes") == 0, lab.said
    for episode in Dataset(lab.data).episodes():
        assert (len(episode.moves()), episode.calibration) == (1, calibration)
        film = StoredFilm(episode.folder)
        assert min(film.kept().values()) > 5
        assert not any(film.dropped().values())
        assert np.ptp([snapshot.arm.tip_m for snapshot in film.snapshots()], axis=0).max() > 0.02

    (quick := lab.folder / "quick.yaml").write_text("gaussians: {drive: none}")
    assert lab.run("track", lab.data, "--config", quick, rig=False) == 0, lab.said
    assert chamfer_m(load_tracks(lab.data)[-1].points[-1], lab.truth.surface(5000)) < 0.006

    lab.with_object(calibrated=False)  # The rope is laid out afresh.
    write_cloud(target := lab.folder / "target.ply", make_target(lab.settings, 0))
    before_m = chamfer_m(lab.truth.surface(5000), read_cloud(target))
    flags = "--model", "bundled:rope", "--prompt", "none", "--max-moves", 3, "--yes"
    assert lab.run("plan", "--target", target, "--out", lab.folder / "run", *flags) in (0, 3), lab.said
    observed_mm = json.loads((lab.folder / "run" / "result.json").read_text())["chamfer_mm"]
    assert observed_mm[-1] < 0.6 * observed_mm[0]
    assert chamfer_m(lab.truth.surface(5000), read_cloud(target)) < 0.6 * before_m
    assert lab.controller.state == 4
    assert lab.controller.overlaps == 0
    assert not any(camera.streaming for camera in lab.cameras.values())


def test_a_repeat_moves_slowly_through_the_stored_poses_and_finds_a_moved_camera(lab):
    controller, guided_kg = lab.with_board().controller, []
    controller.settings[codes.FENCE] = bytes([1])
    original = dict(controller.settings)

    def record_payload(opcode):
        assert controller.settings[codes.FENCE] == bytes([1])
        if controller.guided:
            guided_kg.append(round(struct.unpack("<4f", controller.settings[codes.LOAD])[0], 3))

    controller.on_command = record_payload
    assert lab.run("calibrate", "--poses", 10) == 0, lab.said
    assert [mass_kg for mass_kg, _ in groupby(guided_kg)] == [0.3, 0.2]  # with the board, then without
    assert controller.settings == original | {codes.ENABLE: controller.settings[codes.ENABLE]}
    positions_m = np.array(lab.settings.sim.cameras.positions_m)
    positions_m[1, 0] += 0.03
    lab.with_board(1, sim={"cameras": {"positions_m": positions_m.tolist()}})
    lab.scene.clamp()
    tips_m, lab.stage.step_s = [], 0.2
    lab.stage.on_step = lambda: tips_m.append(lab.scene.arm.state().tip_m)
    assert lab.run("calibrate", "--repeat", "--yes") == 0, lab.said
    assert np.linalg.norm(np.diff(tips_m, axis=0), axis=1).max() / 0.2 < 0.051
    assert tips_m[-1] == pytest.approx(tips_m[0], abs=1e-3)
    assert lab.controller.state == 4
    off = errors(read_calibration(lab.folder / "calibrations" / "0002"), lab.settings)
    assert off["position_mm"] < 2
    assert off["angle_deg"] < 0.2


@pytest.mark.parametrize("joints", [5, 7])
def test_the_other_arms_calibrate_with_a_gripper(lab, joints):
    lab.with_board(object="cloth", rig={"mount": {"joints": joints}})
    assert lab.run("calibrate", "--poses", 12, "--object", "cloth") == 0, lab.said
    calibration = read_calibration(lab.folder / "calibrations" / "0001")
    off = errors(calibration, lab.settings)
    assert max(off["position_mm"], off["tool_mm"]) < 2
    assert (calibration.mount.joints, calibration.tool.kind) == (joints, "gripper")
    assert lab.controller.gripper.targets == [0, 500]
