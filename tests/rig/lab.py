"""A lab with no hardware: a rig file, and the simulated scenes behind the real SDKs."""

import signal
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from importlib import import_module
from io import StringIO
from unittest.mock import patch

import numpy as np
import yaml

from dyg2t_robot import cli
from dyg2t_robot.config import load_settings
from dyg2t_robot.control import real
from dyg2t_robot.control.calibrating import board_scene
from dyg2t_robot.control.posing import INSTRUCTIONS
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.files import write_manifest
from hardware.kinematics import Kinematics
from hardware.loopback.server import ADDRESS, serving
from hardware.loopback.stage import Stage
from hardware.mock import ManualClock
from hardware.optics import Lens

SERIALS = {"left": "041100", "right": "041101", "rear": "041102"}
FPS = 5


class Lab(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.rig_file, self.data = folder / "rig.yaml", folder / "data"
        self.describe()

    def describe(self, cameras=SERIALS, reply_s=5.0, **more):
        size = [640, 360]
        realsense = {
            "colour_size": size,
            "depth_size": size,
            "fps": FPS,
            "warm_up_frames": 1,
            "exposure": 200,
        }
        arm = {"kind": "xarm", "address": ADDRESS, "reply_s": reply_s}
        arm |= {"payload_kg": {"pusher": 0.2}, "board_kg": 0.1}
        self.rig_file.write_text(
            yaml.dump({"arm": arm, "cameras": cameras, "realsense": realsense} | more, sort_keys=False)
        )

    def with_object(self, object="rope", seed=0, calibrated=True, **flags):
        """The MuJoCo cell. `calibrated` stores the simulator's own calibration, which saves making one."""
        self.settings = load_settings(object, flags=flags)
        self.cell, self.truth = open_cell(self.settings, np.random.default_rng(seed))
        self._stage(self.cell.clock, self.cell.arm, self.cell.cameras)
        if calibrated:
            cameras = dict(zip(SERIALS, self.cell.calibration.cameras.values(), strict=False))
            stored = self.cell.calibration.model_copy(update={"cameras": cameras, "serials": SERIALS})
            write_manifest(
                self.folder / "calibrations/0001/calibration.json", {"calibration": stored.model_dump()}
            )
        return self

    def with_board(self, seed=0, object="rope", **flags):
        """The calibration scene, and a person who does what the prompts say."""
        self.settings = load_settings(object, flags=flags)
        self.scene = scene = board_scene(self.settings, clock := ManualClock(), seed)
        self._stage(clock, scene.arm, scene.cameras)

        def person(question):
            for step, words in INSTRUCTIONS.items():
                if words in question:
                    assert self.controller.guided == (step not in ("lay", "clamp"))
                    getattr(scene, step)()
            return "y"

        self.enter_context(patch("builtins.input", person))
        return self

    def run(self, command, *arguments, rig=True):
        """The exit status; `said` holds what was printed."""
        handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
        function = getattr(import_module(f"dyg2t_robot.{command}"), command)
        try:
            with redirect_stdout(printed := StringIO()), redirect_stderr(printed):
                return cli.run(function, [*map(str, arguments), *["--rig", str(self.rig_file)] * rig])
        finally:
            self.said = printed.getvalue()
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def collect(self, moves, *more):
        return self.run("collect", "--moves", moves, "--out", self.data, "--prompt", "none", *more)

    def _stage(self, clock, arm, cameras):
        self.close()
        rig, optics = self.settings.rig, self.settings.sim.cameras
        lens = Lens.of(optics.aimed_from(optics.positions_m[0]))
        by_serial = dict(zip(SERIALS.values(), cameras.values(), strict=False))
        self.stage = stage = Stage(clock, arm, Kinematics(rig.mount, rig.tool), by_serial, lens, FPS)
        stage.unwatched = lambda: (
            rig.tool.kind == "pusher" and (now := arm.state()).moving and now.tip_m[2] > 0.01
        )
        stage.step_s = 0.04
        self.controller = stage.controller
        self.cameras = {name: stage.cameras[serial] for name, serial in SERIALS.items()}
        self.cut_link = self.enter_context(serving(self.controller.answer, self.controller.report))
        self.enter_context(patch.object(real, "host", lambda: real.Host(stage, stage.usb)))
