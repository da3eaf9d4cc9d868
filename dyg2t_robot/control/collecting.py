"""Explores and records, one episode at a time."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
from rich.live import Live
from rich.text import Text

from dyg2t_robot.console import progress, say
from dyg2t_robot.control.explorer import Explorer, load_guide
from dyg2t_robot.control.interrupts import defer_interrupt
from dyg2t_robot.control.opening import prompter_on
from dyg2t_robot.control.progress import MoveProgress
from dyg2t_robot.control.recorder import Recorder
from dyg2t_robot.control.rig import Rig
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.control.steering import SteeredWorkcell
from dyg2t_robot.control.teleop import Teleop
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import Episode
from dyg2t_robot.episodes.truth import TruthLog
from dyg2t_robot.errors import ObjectLost
from dyg2t_robot.parallel import Job, Task
from dyg2t_robot.perception.text_segmentation import Prompter
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.shape import Shape
from dyg2t_robot.workers.attempts import new_episode, salvage
from dyg2t_robot.workers.once import OncePerProcess
from dyg2t_robot.workers.spread import Spread, is_small
from hardware.errors import RigFault
from hardware.sweep import Move, Sweep

Networks = tuple[Prompter | None, Model | None]


def fill(
    dataset: Dataset,
    moves: int,
    settings: Settings,
    seed: int,
    rig: Rig,
    prompter: Prompter | None,
    guide: Model | None = None,
) -> None:
    """Record until the dataset holds `moves`. With a `guide`, the moves are those that it is unsure of."""
    settings = settings.without_gaussians()
    with progress("Collecting", moves) as advance, Workcell(rig, settings, prompter) as workcell:
        advance(dataset.count_moves())
        for index, count in _episodes_needed(dataset, moves, _per_episode(moves, settings)):
            choose = Explorer(settings, np.random.default_rng([seed, index]), guide).choose
            folder = dataset.episode_folder(index)
            for amount in record_episode(workcell, rig, folder, count, settings, choose):
                advance(amount)


def fill_simulated(
    dataset: Dataset,
    moves: int,
    settings: Settings,
    seed: int,
    spread: Spread,
    prompt: str | None,
    model: str | None,
    device: str | None,
) -> None:
    """As `fill`, with a new simulated cell for each episode, so that any worker can make any of them."""
    settings = settings.without_gaussians()
    if model and not model.startswith("bundled:"):
        model = str(Path(model).absolute())
    networks = OncePerProcess(partial(_networks, settings, prompt, model, device))

    def task(index: int, count: int) -> Task:
        write = partial(_simulate, count, settings, [seed, index], networks)
        folder = dataset.episode_folder(index).absolute()
        return partial(new_episode, write, folder) if spread.scheduler else partial(write, folder)

    with progress("Collecting", moves) as advance:
        advance(dataset.count_moves())
        try:
            while needed := _episodes_needed(dataset, moves, _per_episode(moves, settings)):
                threads = is_small(sum(count for _, count in needed), len(needed)) or any(networks())
                spread.run([task(*episode) for episode in needed], advance, dataset.folder, threads)
        finally:
            salvage(dataset.folder)


def _networks(settings: Settings, prompt: str | None, model: str | None, device: str | None) -> Networks:
    return prompter_on(None, prompt, settings, device), load_guide(model, settings, device) if model else None


def fill_by_hand(
    dataset: Dataset, moves: int, settings: Settings, seed: int, rig: Rig | None, prompter: Prompter | None
) -> None:
    """Record a person's moves until the dataset holds `moves`, or until they end."""
    from dyg2t_robot.control.keys import keyboard  # Windows has no termios, and can do all the rest.

    settings = settings.without_gaussians()
    with keyboard() as keys, Live(auto_refresh=False, transient=True) as live, ExitStack() as stack:
        teleop = Teleop(settings, keys, lambda screen: live.update(Text(screen), refresh=True))
        cell, log, first = rig, None, dataset.next_index()
        for index, count in _episodes_needed(dataset, moves, _per_episode(moves, settings)):
            if rig is None:
                cell, truth = open_cell(settings, np.random.default_rng([seed, index]))
                log = TruthLog(truth)
            assert cell is not None
            if log or index == first:
                workcell = stack.enter_context(
                    SteeredWorkcell(cell, settings, prompter, None, log.sample if log else None)
                )
                workcell.on_forget = log.forget if log else None
            make = partial(teleop.move, workcell)
            for _ in _record(workcell, cell, dataset.episode_folder(index), count, settings, make, log):
                say(f"Move {dataset.count_moves()} of {moves} is stored.")
            if teleop.ended:
                return


def _per_episode(moves: int, settings: Settings) -> int:
    """At least two episodes, so that `train` has one to hold out."""
    return min(settings.record.moves_per_episode, -(-moves // 2))


def _episodes_needed(dataset: Dataset, moves: int, per_episode: int) -> list[tuple[int, int]]:
    left = range(moves - dataset.count_moves(), 0, -per_episode)
    return list(enumerate((min(count, per_episode) for count in left), dataset.next_index()))


def _simulate(
    moves: int, settings: Settings, seed: list[int], networks: Callable[[], Networks], folder: Path
) -> Job:
    # The folder's number is new, so only a worker that died in this same job can have written there.
    shutil.rmtree(folder, ignore_errors=True)
    prompter, guide = networks()
    rng = np.random.default_rng(seed)
    rig, truth = open_cell(settings, rng)
    log = TruthLog(truth)
    with Workcell(rig, settings, prompter, on_capture=log.sample) as workcell:
        try:
            choose = Explorer(settings, rng, guide).choose
            with closing(record_episode(workcell, rig, folder, moves, settings, choose, log)) as job:
                yield from job
        except (ObjectLost, RigFault) as error:
            if not Episode(folder).moves():
                raise
            # A new cell is all that a simulated mishap needs.
            say(f"{folder.name} ends early: {error}")


def record_episode(
    workcell: Workcell,
    rig: Rig,
    folder: Path,
    moves: int,
    settings: Settings,
    choose: Callable[[Shape, Sweep], Move],
    truth: TruthLog | None = None,
) -> Job:
    return _record(workcell, rig, folder, moves, settings, partial(workcell.move_chosen, choose), truth)


def _record(
    workcell: Workcell,
    rig: Rig,
    folder: Path,
    moves: int,
    settings: Settings,
    make: Callable[[], Move | None],
    truth: TruthLog | None,
) -> Job:
    """`make` makes one move, or gives None if there will be no more."""
    recorder = Recorder(folder, rig.calibration, settings, workcell.begin_episode())

    def store_partial_move(progress: MoveProgress) -> None:
        recorder.add_partial_move(progress, workcell.take_observations())

    with workcell.filming(folder):
        for _ in range(moves):
            with workcell.record_partial_move(store_partial_move):
                move = make()
            if move is None:
                return
            with defer_interrupt():
                try:
                    workcell.look()
                finally:
                    # The move is whole even if the look after it fails. Truth goes first, to never be short.
                    if truth:
                        truth.save(folder)
                    recorder.add(move, workcell.take_observations())
            yield 1
