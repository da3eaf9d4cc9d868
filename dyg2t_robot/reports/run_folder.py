"""Keeps a run's folder up to date, so that a kill loses at most the move in progress."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from calibration.record import Calibration
from dyg2t_robot.console import say
from dyg2t_robot.control.loop import Keeper
from dyg2t_robot.control.progress import MoveProgress
from dyg2t_robot.control.recorder import Recorder
from dyg2t_robot.control.run import Run
from dyg2t_robot.control.steps import write_step
from dyg2t_robot.dynamics.adaptation import Adapter
from dyg2t_robot.dynamics.store import save_adapted
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.errors import BadInput
from dyg2t_robot.files import claim, require_unused, write_manifest
from dyg2t_robot.io.point_clouds import write_cloud
from dyg2t_robot.reports.report import write_report
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.tracker import Observation
from hardware.sim.truth import Truth
from hardware.sweep import Move

_TRUE_POINTS = 5000


class RunFolder:
    """`notes` go into result.json as they are. Nothing is written until there is something to say."""

    def __init__(
        self, folder: Path, run: Run, settings: Settings, notes: dict[str, Any], adapter: Adapter
    ) -> None:
        self._folder, self._run, self._settings, self._notes = folder, run, settings, notes
        self._lock: ExitStack | None = None
        self._begin_dataset: Callable[[], None] = lambda: None
        self._adapter = adapter

    def follow(self, steps: Iterator[None], truth: Truth | None) -> None:
        """Run the loop, and write the report however it ends."""
        run = self._run
        try:
            for _ in steps:
                self._write_result()
                write_step(self._folder, run, self._settings.track.points)
                done = len(run.shapes) - 1
                if truth:
                    write_cloud(self._folder / "truth" / f"{done:03d}.ply", truth.surface(_TRUE_POINTS))
                when = f"{self._settings.move_kind.capitalize()} {done}" if done else "Start"
                how = " predicted" if run.predicted_only and done else ""
                how += "".join(f"; it {grasp}" for grasp in run.grasps[-1:] if grasp in ("missed", "slipped"))
                say(f"{when}: {run.chamfer_mm[-1]:.1f} mm{how}")
        except BadInput:
            raise
        except OSError as error:
            run.status, run.reason = "fault", str(error)
            self._finish()
            raise
        except BaseException:
            self._finish()
            raise
        self._finish()

    def keeper(self, rig: str, calibration: Calibration, prompt: str | None) -> Keeper:
        """Makes the folder a dataset too, with a tracked episode for each move."""
        dataset = Dataset(self._folder)
        self._begin_dataset = lambda: dataset.begin(rig, self._settings.rig.tool, self._settings, prompt)

        def keep(
            move: Move | MoveProgress, observations: list[Observation], memory: dict[str, np.ndarray]
        ) -> None:
            folder = dataset.episode_folder(dataset.next_index())
            recorder = Recorder(folder, calibration, self._settings, memory, tracked=True)
            if isinstance(move, MoveProgress):
                self._write_result()
                write_step(self._folder, self._run, self._settings.track.points)
                recorder.add_partial_move(move, observations)
            else:
                recorder.add(move, observations)

        return keep

    def _write_result(self) -> dict[str, Any]:
        if self._lock is None:
            self._lock = ExitStack()
            self._lock.enter_context(claim(self._folder))
            require_unused(self._folder)
            self._begin_dataset()
        run = self._run
        result: dict[str, Any] = {
            "status": run.status,
            "reason": run.reason,
            "chamfer_mm": run.chamfer_mm,
            "moves": run.moves,
            "partial_move": run.partial_move,
        }
        result |= self._notes | {"settings": self._settings.model_dump()}
        write_manifest(self._folder / "result.json", result)
        return result

    def _finish(self) -> None:
        if self._adapter.adapted:
            save_adapted(self._adapter.model, self._adapter.learnt_from, self._folder / "model")
        write_report(self._folder, self._run, self._settings, self._write_result())
        assert self._lock is not None
        self._lock.close()
        say(f"{self._run.status}: {self._run.reason}.\nReport: {self._folder / 'report.html'}")
