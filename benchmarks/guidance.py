"""How many moves `collect --model` saves against random exploration, on the default rope."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.learning import each_once
from benchmarks.spread import SPREAD
from dyg2t_robot.collect import collect
from dyg2t_robot.evaluate import evaluate
from dyg2t_robot.train import train

_SEEDS = (9400, 9401)
_FIRST, _GUIDED, _RANDOM, _TEST = 40, 100, (100, 160, 250), 100
_SETTINGS = "record: {images: false}\ntrain: {steps: 1000}"


def _trial(test: Path, config: Path, seed: int, folder: Path) -> dict[str, Any]:
    """Both begin with the same random moves, and a model of those guides the rest of one."""

    def error_mm(data: Path, moves: int, guide: Path | None = None) -> float:
        collect(moves, data, config=config, seed=seed, model=str(guide) if guide else None)
        model = train(data, data.with_name(f"{data.name}_{moves}"), config=config, seed=seed)
        return float(evaluate(test, str(model))["error_mm"])

    shutil.rmtree(folder, ignore_errors=True)
    plain, guided = folder / "random", folder / "guided"
    first_mm = error_mm(plain, _FIRST)
    shutil.copytree(plain, guided)
    return {
        "guided": error_mm(guided, _GUIDED, plain.with_name(f"{plain.name}_{_FIRST}")),
        "random": [first_mm, *(error_mm(plain, moves) for moves in _RANDOM)],
    }


def measure(scratch: Path) -> dict[str, Any]:
    (config := scratch / "settings.yaml").write_text(_SETTINGS)
    test = collect(_TEST, scratch / "test", config=config, seed=9499, **vars(SPREAD.get()))
    found = each_once(scratch, "guidance", {str(s): partial(_trial, test, config, s) for s in _SEEDS})
    random_mm, guided_mm = ([row[kind] for row in found.values()] for kind in ("random", "guided"))
    return {
        "random_moves": [_FIRST, *_RANDOM],
        "random_error_mm": random_mm,
        "guided_moves": _GUIDED,
        "guided_error_mm": guided_mm,
        "moves_saved": [
            _as_many(row, error) - _GUIDED for row, error in zip(random_mm, guided_mm, strict=True)
        ],
    }


def _as_many(random_mm: list[float], error_mm: float) -> float:
    """The random moves that reach this error, on the power law through theirs."""
    slope, offset = np.polyfit(np.log([_FIRST, *_RANDOM]), np.log(random_mm), 1)
    return float(np.exp((np.log(error_mm) - offset) / slope))
