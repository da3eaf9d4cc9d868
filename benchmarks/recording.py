"""Records four 1280×720 cameras at 15 Hz in real time, through both SDKs, during one slow stroke."""

import itertools
import multiprocessing
import resource
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from calibration.record import Calibration
from dyg2t_robot.config import load_settings
from dyg2t_robot.control import real
from dyg2t_robot.control.collecting import record_episode
from dyg2t_robot.control.rig import Rig
from dyg2t_robot.control.simulated import lay_table
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.episodes.film import StoredFilm
from dyg2t_robot.settings import Settings
from hardware.ideal_arm import IdealArm
from hardware.kinematics import Kinematics
from hardware.loopback.cameras import SoftwareCamera, SoftwareUsb
from hardware.loopback.controller import Controller
from hardware.loopback.server import ADDRESS, serving
from hardware.loopback.stage import coaxial
from hardware.optics import Lens
from hardware.protocols import WallClock
from hardware.realsense.settings import RealSenseSettings
from hardware.sim.camera import SimCamera

_STROKE_M = np.array([[0.2, -0.27, 0.003], [0.35, -0.27, 0.003]])
_SIZE = 1280, 720
_CASES = {"40 s": (40, _SIZE), "40 s, default depth": (40, (848, 480)), "4 s": (4, _SIZE)}


def _repeating(serial: str, camera: SimCamera, settings: RealSenseSettings) -> SoftwareCamera:
    """Drawing is too slow for real time, so the camera repeats a few pictures."""
    (width, height), colour = settings.depth_size, Lens.of(camera.calibrated)
    fx, fy = colour.fx * width / colour.width, colour.fy * height / colour.height
    depth = Lens(width=width, height=height, fx=fx, fy=fy, cx=(width - 1) / 2, cy=(height - 1) / 2)
    pictures = [
        (frame.rgb, cv2.resize(frame.depth, settings.depth_size, interpolation=cv2.INTER_NEAREST_EXACT))
        for frame in map(camera.read, [0] * 3)
    ]
    optics = coaxial(colour).model_copy(update={"depth": depth})
    return SoftwareCamera(serial, optics, settings.fps, itertools.cycle(pictures).__next__)


@contextmanager
def _streaming(settings: Settings) -> Iterator[Rig]:
    """The cameras show a rope, and no arm."""
    rig, clock, rng = settings.rig, WallClock(), np.random.default_rng(9000)
    layout, devices, known = lay_table(settings, rng), [], {}
    for (name, serial), position_m in zip(rig.cameras.items(), settings.sim.cameras.positions_m, strict=True):
        camera = SimCamera(
            settings.sim.cameras, position_m, clock, partial(layout.specimen.mesh, layout.vertices_m), rng
        )
        known[name] = camera.calibrated
        devices.append(_repeating(serial, camera, rig.realsense))
    kinematics, done = Kinematics(rig.mount, rig.tool), threading.Event()

    def feed() -> None:
        while not done.wait(0.005):
            for device in devices:
                device.tick(clock.now())

    controller = Controller(IdealArm(kinematics, clock, np.array([0.2, -0.27, 0.1])), kinematics)
    with ExitStack() as stack:
        (feeder := threading.Thread(target=feed, daemon=True)).start()
        stack.enter_context(serving(controller.answer, controller.report))
        name, link = stack.enter_context(real.open_link(rig))
        cameras = stack.enter_context(real.open_cameras(rig, real.Host(clock, SoftwareUsb(devices))))
        stack.callback(feeder.join)
        stack.callback(done.set)
        (arm := stack.enter_context(real.open_arm(link, clock, kinematics, rig))).enable(rig)
        yield Rig(name, arm, cameras, clock, Calibration(cameras=known, mount=rig.mount, tool=rig.tool))


def record(folder: Path, seconds: float, depth_size: tuple[int, int]) -> dict[str, Any]:
    rig = {
        "arm": {"kind": "xarm", "address": ADDRESS},
        "cameras": {f"camera_{index}": str(index) for index in range(4)},
        "realsense": {"colour_size": _SIZE, "depth_size": depth_size},
    }
    sim = {"cameras": dict(zip(("width", "height"), _SIZE, strict=True))}
    speed_m_s = float(np.ptp(_STROKE_M[:, 0])) / seconds
    settings = load_settings(
        flags={"rig": rig, "sim": sim, "push": {"speed_m_s": speed_m_s}}
    ).without_gaussians()
    with _streaming(settings) as devices, Workcell(devices, settings) as workcell:
        workcell.look()
        workcell.begin_episode()
        began_s = time.perf_counter()
        workcell.look()
        look_s = time.perf_counter() - began_s - settings.record.settle_s
        began_s, began_cpu_s = time.perf_counter(), time.process_time()
        list(record_episode(workcell, devices, folder, 1, settings, lambda *_: _STROKE_M))
        cores = (time.process_time() - began_cpu_s) / (time.perf_counter() - began_s)
    film, megabytes = StoredFilm(folder), sum(path.stat().st_size for path in folder.rglob("*")) / 1e6
    return {
        "kept": sum(film.kept().values()),
        "dropped": sum(film.dropped().values()),
        "cores": cores,
        "look_s": look_s,
        "disk_mb": megabytes,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def measure(scratch: Path) -> dict[str, Any]:
    # A process for each, so that each has its own peak memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return {name: pool.submit(record, scratch / name, *case).result() for name, case in _CASES.items()}
