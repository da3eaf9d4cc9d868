"""A whole calibration: on the real rig, on the simulated cell, or from photos."""

from pathlib import Path

import numpy as np

from calibration.board import drawing
from calibration.picture import png
from calibration.record import Calibration
from calibration.solve import Setup, Solution, solve
from dyg2t_robot import calibrations
from dyg2t_robot.console import say
from dyg2t_robot.control import real
from dyg2t_robot.control.checks import require_same_arm
from dyg2t_robot.control.operator import ask, confirm
from dyg2t_robot.control.posing import INSTRUCTIONS, Session, Step
from dyg2t_robot.episodes.photos import Index, PhotoCamera, Photos, Pose
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.files import read_manifest, write_bytes, write_manifest
from dyg2t_robot.rig_settings import RigSettings
from dyg2t_robot.settings import Settings
from hardware.guard import Guard
from hardware.kinematics import Kinematics
from hardware.mock import ManualClock
from hardware.optics import Lens
from hardware.protocols import Clock
from hardware.realsense.camera import RealSense
from hardware.realsense.settings import is_recording
from hardware.sim.board_scene import BoardScene

PHOTOS = "photos"
_SQUARE_PIXELS = 96
_SUPPORT_PROMPT = "Support the arm: Enter switches it to manual mode, in which it yields to your hands."


def board_scene(settings: Settings, clock: Clock, seed: int, legacy: bool = False) -> BoardScene:
    rig, print_ = settings.rig, drawing(settings.rig.board, _SQUARE_PIXELS, legacy)
    width_m = print_.shape[1] / _SQUARE_PIXELS * rig.board.square_m
    kinematics, rng = Kinematics(rig.mount, rig.tool), np.random.default_rng(seed)
    return BoardScene(settings.sim.cameras, kinematics, clock, print_, width_m, rig.board.thickness_m, rng)


def photograph_simulated(settings: Settings, folder: Path, poses: int, repeat: bool, seed: int) -> Photos:
    scene = board_scene(settings, clock := ManualClock(), seed)
    rig, cameras = (
        settings.rig,
        {n: PhotoCamera(**Lens.of(c.true).model_dump()) for n, c in scene.cameras.items()},
    )
    stored, old = _stored(rig) if repeat else ([], None)
    photos = Photos(folder / PHOTOS, Index(cameras=cameras, rig="sim", kept=old))
    session = Session(scene.arm, scene.cameras, clock, rig.board, photos)

    def operator(step: Step) -> None:
        getattr(scene, step)()

    if old:
        scene.clamp()
        scene.guide()
        session.replay(Guard(scene.arm, clock, old.kinematics(), rig), stored, old, rig.max_speed_m_s)
    else:
        session.lay(operator)
        operator("clamp")
        session.guide(operator, poses)
        session.touch(operator)
    return photos


def photograph_real(rig: RigSettings, folder: Path, poses: int, repeat: bool, yes: bool) -> Photos:
    if any(map(is_recording, rig.cameras.values())):
        raise BadInput("recordings do not show the arm as it is now; calibrate with live cameras")
    stored, old = _stored(rig) if repeat else ([], None)
    if not repeat:
        rig.arm.require_measured_payload(rig.tool.kind)
    here = real.host()
    with real.open_link(rig) as (name, link), real.open_cameras(rig, here) as cameras:
        if old:
            require_same_arm(old, name)
        kinematics = real.with_hand(old, rig).kinematics() if old else real.unplaced(rig, link)
        index = Index(
            cameras={name: _described(camera) for name, camera in cameras.items()}, rig=name, kept=old
        )
        photos = Photos(folder / PHOTOS, index)
        with real.open_arm(link, here.clock, kinematics, rig) as arm:
            session = Session(arm, cameras, here.clock, rig.board, photos)
            guard = Guard(arm, here.clock, kinematics, rig)
            if old:
                say(f"The arm will carry the board slowly through {len(stored)} stored poses.")
                say("Fix the board to the tool, and clear the table: the cameras cannot check it.")
                confirm(yes)
                arm.enable(rig, with_board=True)
                session.replay(guard, stored, old, arm.max_speed_m_s)
                return photos
            session.lay(_instruct)
            arm.enable(None)
            # The load changes only while the arm holds its pose.
            _instruct("clamp")
            ask(_SUPPORT_PROMPT)
            with arm.guide_by_hand(with_board=True):
                session.guide(_instruct, poses)
            ask("The arm now holds its pose. Take the board off; then press Enter.")
            if gripper := rig.tool.kind == "gripper":
                ask("Keep clear of the fingers; Enter closes them.")
                guard.grip(True)
            ask(_SUPPORT_PROMPT)
            with arm.guide_by_hand(with_board=False):
                session.touch(_instruct)
                _instruct("park")
            if gripper:
                guard.grip(False)
    return photos


def solve_photos(photos: Photos, rig: RigSettings) -> Solution:
    index = photos.index
    joints = next(
        (len(pose.joints_rad) for pose in index.views.values() if pose.joints_rad), rig.mount.joints
    )
    if index.kept and index.kept.tool != rig.tool:
        raise BadInput(f"these photos repeat a calibration of the tool ({index.kept.tool}), not ({rig.tool})")
    units_m = {name: camera.depth_unit_m for name, camera in index.cameras.items()}
    return solve(
        Setup(index.cameras, units_m, rig.board, rig.tool, joints, index.kept), photos.views(rig.board)
    )


def save(solution: Solution, photos: Photos, rig: RigSettings, folder: Path) -> Calibration:
    serials = {name: camera.serial for name, camera in photos.index.cameras.items() if camera.serial}
    calibration = solution.calibration.model_copy(update={"rig": photos.index.rig, "serials": serials})
    held = [
        pose.model_dump() for pose in photos.index.views.values() if pose.kind == "held" and pose.joints_rad
    ]
    content = {"calibration": calibration.model_dump(), "report": solution.report, "poses": held}
    distortion = {name: camera.distortion for name, camera in photos.index.cameras.items()}
    write_bytes(folder / "calibration.png", png(solution))
    write_manifest(
        folder / calibrations.FILE, content | {"distortion": distortion, "board": rig.board.model_dump()}
    )
    return calibration


def _stored(rig: RigSettings) -> tuple[list[Pose], Calibration]:
    folder, calibration = calibrations.current(rig)
    with reading(path := folder / calibrations.FILE):
        return [Pose(**pose) for pose in read_manifest(path)["poses"]], calibration


def _described(camera: RealSense) -> PhotoCamera:
    """Its frames are undistorted already."""
    optics = camera.developer.optics
    lens = optics.output_lens.model_dump(exclude={"distortion"})
    return PhotoCamera(**lens, depth_unit_m=optics.depth_unit_m, serial=camera.source)


def _instruct(step: Step) -> None:
    ask(f"{INSTRUCTIONS[step]} Then press Enter.")
