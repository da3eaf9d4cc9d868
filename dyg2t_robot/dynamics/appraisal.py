"""What held-out moves say of a model: how far to trust its doubt, and whether it wants more data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dyg2t_robot.dynamics.evaluation import Prediction, predictions
from dyg2t_robot.dynamics.rollouts import Network
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.episodes.tracks import Tracks

COVERAGE = 0.9
_MAX_FILES = 30
_FEW_MOVES = 9
_STRETCH_STEPS = 5
_WANTS_DATA = 1.2  # The held-out error, over the error on the training moves.


def bound_ratio(found: list[Prediction]) -> float | None:
    """Split conformal calibration: a new move's error is below this times its doubt, nine times in ten.

    None with fewer than nine moves, which cannot show that.
    """
    ratios = sorted(prediction.error_m / prediction.doubt_m for prediction in found if prediction.doubt_m > 0)
    rank = math.ceil(COVERAGE * (len(ratios) + 1))
    return ratios[rank - 1] if rank <= len(ratios) else None


def appraise(
    best: Model, latest: Network, training: Sequence[Tracks], held_out: Sequence[Tracks]
) -> dict[str, Any]:
    """The best weights may come from before the network began to learn its moves by heart."""
    seen, unseen = (
        [found for file in files[:_MAX_FILES] for found in predictions(model, file, _horizon(model, file))]
        for model, files in ((replace(best, network=latest), training), (best, held_out))
    )
    # Against "nothing moves", so that larger moves on one side do not look like a gap.
    shares = [
        float(np.sum([p.error_m for p in found]) / (np.sum([p.still_error_m for p in found]) + 1e-9))
        for found in (seen, unseen)
    ]
    return {
        "held_out_moves": len(unseen),
        "bound_ratio": bound_ratio(unseen),
        "training_error_share": shares[0],
        "held_out_error_share": shares[1],
    }


def _horizon(model: Model, file: Tracks) -> int | None:
    """A recording that marks no moves is scored over stretches of a few steps."""
    if file.move is not None or len(file.times) < 2:
        return None
    step_s = model.settings.step_s or 0
    return min(_STRETCH_STEPS * max(round(step_s / np.median(np.diff(file.times))), 1), len(file.times) // 2)


def advice(appraisal: dict[str, Any]) -> str:
    if not appraisal["held_out_moves"]:
        return "The held-out part is too short to judge it by. More data would help."
    seen, unseen = appraisal["training_error_share"], appraisal["held_out_error_share"]
    verdict = (
        "More data would help."
        if unseen > _WANTS_DATA * seen or appraisal["held_out_moves"] < _FEW_MOVES
        else "More data alone would help little; train for longer first."
    )
    return (
        f'Its error is {unseen:.0%} of "nothing moves" on {appraisal["held_out_moves"]} held-out moves, '
        f"and fell to {seen:.0%} on those it learnt from. {verdict}"
    )
