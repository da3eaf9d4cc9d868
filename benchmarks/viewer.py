"""How soon the viewer opens and answers, and how soon `plan` has its first move."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.visitors import chromium, visit
from dyg2t_robot.collect import collect
from dyg2t_robot.goal import goal
from dyg2t_robot.track import track

_FRAMES, _OPENINGS, _STEPS = 600, 5, 30


@contextmanager
def command(*arguments: object, until: str = r"http\S+") -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Yields the first match in what a command prints, and its process. Leaving presses Ctrl-C."""
    words = [sys.executable, "-m", "dyg2t_robot", *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield (
                next(found[0] for line in process.stdout or () if (found := re.search(until, line))),
                process,
            )
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()


def repeated(source: Path, folder: Path, frames: int) -> Path:
    """A tracked episode's moves over and over, cut to this many frames."""
    folder.mkdir()
    shutil.copy(source / "episode.json", folder)
    moves, done, number = sorted(source.glob("move_*")), 0, 0
    while done < frames:
        copy = shutil.copytree(
            moves[number % len(moves)], folder / f"move_{number:04d}", copy_function=os.link
        )
        move = json.loads((copy / "move.json").read_text())
        move["frames"] = move["frames"][: frames - done]
        for entry in move["frames"]:
            entry["arm"]["time_s"], entry["move"] = float(done), number if entry["move"] >= 0 else -1
            done += 1
        (copy / "move.json").unlink()
        (copy / "move.json").write_text(json.dumps(move))
        number += 1
    for name in ("tracks.npz", "gaussians.npz"):
        arrays = dict(np.load(source / name))
        count = len(arrays.get("points", arrays.get("means_m", ())))
        arrays |= {key: a[np.arange(frames) % count] for key, a in arrays.items() if a.shape[:1] == (count,)}
        if "times" in arrays:
            arrays["times"] = np.arange(float(frames))
        np.savez(folder / name, **arrays)
    return folder


def _open_s(episode: Path) -> float:
    """From starting the command until a page has the whole first frame."""
    began_s = time.perf_counter()
    with command("view", episode) as (address, _), visit(address) as page:
        page.until(lambda: page.says("0.00 s") and len(page.points_m("/cloud/points")))
        return time.perf_counter() - began_s


def _browser_open_s(episode: Path) -> float:
    """The same until Chromium, which is already running, shows the frame's time and its camera images."""
    with chromium() as browser:
        tab, began_s = browser.new_page(viewport={"width": 800, "height": 600}), time.perf_counter()
        with command("view", episode) as (address, _):
            tab.goto(address)
            tab.get_by_text("0.00 s").wait_for(timeout=120_000)
            tab.locator("img[src^=blob]").wait_for(timeout=120_000)
            return time.perf_counter() - began_s


def _dry_run(target: Path, out: Path) -> dict[str, float]:
    """From starting the command until it prints its first move. `whole_cpu_s` has its report and exit too."""
    words = "plan", "--target", target, "--dry-run", "--max-moves", 1, "--out", out
    before, began_s = os.times(), time.perf_counter()
    with command(*words, until="Push 1") as (_, process):
        first_move_s = time.perf_counter() - began_s
        process.wait()
    return {"first_move_s": first_move_s, "whole_cpu_s": sum(os.times()[2:4]) - sum(before[2:4])}


def _milliseconds(seconds: list[float]) -> dict[str, float]:
    return {"median": 1000 * median(seconds), "worst": 1000 * max(seconds)}


def _answers(episode: Path, frames: int) -> dict[str, Any]:
    rng, began_s = np.random.default_rng(0), time.perf_counter()
    with command("view", episode) as (address, _), visit(address) as page:
        page.until(lambda: page.says("Model: "))
        ready_s, steps_s, drags_s = time.perf_counter() - began_s, [], []
        for frame in [*(rng.permutation(frames - 1)[:_STEPS] + 1).tolist(), 0]:
            began_s = time.perf_counter()
            page.set("Frame", frame)
            page.until(partial(page.says, f">{frame}.00 s"))
            steps_s.append(time.perf_counter() - began_s)
        page.set("Dragging", "tries a push")
        for aim_m in rng.choice(page.points_m("/tracks/points")[:, :2], _STEPS):
            half_m = 0.075 * np.array([np.cos(angle_rad := rng.uniform(0, 2 * np.pi)), np.sin(angle_rad)])
            drags_s.append(
                page.answer_s("/tried/points", partial(page.drag, "start", aim_m - half_m, aim_m + half_m))
            )
    return {"model_ready_s": ready_s, "slider_ms": _milliseconds(steps_s), "push_ms": _milliseconds(drags_s)}


def measure(scratch: Path) -> dict[str, Any]:
    """`load` is the machine's load average: above its count of cores, other work stretched the times."""
    track(data := collect(3, scratch / "data", seed=9400))
    episode = repeated(data / "episode_0000", scratch / "long", _FRAMES)
    openings_s = [_open_s(episode) for _ in range(_OPENINGS)]
    result: dict[str, Any] = {
        "frames": _FRAMES,
        "open_s": median(openings_s),
        "worst_open_s": max(openings_s),
    }
    result |= {"browser_open_s": _browser_open_s(episode)} | _answers(episode, _FRAMES)
    target = goal(scratch / "target.ply", seed=9401)
    _dry_run(target, scratch / "first")
    return result | {"second_dry_run": _dry_run(target, scratch / "second"), "load": os.getloadavg()[0]}
