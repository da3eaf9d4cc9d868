"""The `evaluate` command."""

import sys
from pathlib import Path
from typing import Any

from dyg2t_robot.cli import run
from dyg2t_robot.options import Device, require_at_least


def evaluate(
    data: Path, /, model: str, horizon: int | None = None, json: Path | None = None, device: Device = None
) -> dict[str, Any]:
    """Score a model's open-loop predictions. Episodes that it was trained on are left out.

    Args:
        data: A folder of tracked episodes, or of track files.
        model: A folder that `train` wrote, or bundled:OBJECT.
        horizon: Predict this many frames ahead. Default: a whole move.
        json: A new file for the scores.

    Returns:
        `error_mm`, `still_error_mm`, `chamfer_mm` and `emd_mm`, and what was scored. For whole moves,
        also the mean 90% bound on the error, `bound_mm`, and the share that kept to it, `within_bound`.
    """

    import torch

    from dyg2t_robot.console import progress, say
    from dyg2t_robot.dynamics.evaluation import means_of, predictions, score_mm
    from dyg2t_robot.dynamics.store import load_model
    from dyg2t_robot.episodes.dataset import Dataset
    from dyg2t_robot.episodes.tracks import open_tracks
    from dyg2t_robot.errors import BadInput
    from dyg2t_robot.files import write_manifest

    require_at_least(horizon=(horizon, 1))
    if json is not None and Path(json).exists():
        raise BadInput(f"{json} exists, and nothing is overwritten; choose a new --json")
    loaded, source, files = load_model(model, device), Dataset(data).manifest(), open_tracks(data)
    loaded.require(object=source.get("object"), tool=source.get("tool"))
    rows, unseen = list[dict[str, float]](), []
    with progress("Evaluating", len(files)) as advance:
        for file in map(loaded.unseen, files):
            unseen += [file.name] if file else []
            for found in predictions(loaded, file, horizon) if file else ():
                loaded.require_finite(torch.as_tensor(found.predicted_m)[None])
                rows.append(score_mm(found))
                if horizon is None and (bound_m := loaded.bound_m(found.doubt_m)):
                    rows[-1] |= {"bound_mm": 1000 * bound_m, "within_bound": float(found.error_m <= bound_m)}
            advance(1)
    if not unseen:
        raise BadInput(f"the model was trained on every file in {data}, so none can test it")
    if not rows:
        raise BadInput(
            f"{data} has no move or stretch of valid frames that is long enough; try a shorter --horizon"
        )
    means = means_of(rows)
    say(
        f"{len(rows)} predictions in {len(unseen)} files; {len(files) - len(unseen)} training files left out."
    )
    for name, value in means.items():
        say(f"  {name:15} {value:6.2f}")
    scored = {
        "model": str(model),
        "horizon": horizon,
        "predictions": len(rows),
        "files": unseen,
    }
    if json is not None:
        write_manifest(Path(json), means | scored)
    return means | scored


if __name__ == "__main__":
    sys.exit(run(evaluate))
