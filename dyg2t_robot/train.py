"""The `train` command."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from dyg2t_robot.cli import run
from dyg2t_robot.options import Config, Device, Seed, require_at_least


def train(
    data: Path,
    /,
    out: Path,
    kind: Annotated[str, arg(metavar="dyg2t|gnn")] = "dyg2t",
    minutes: float | None = None,
    object: Annotated[
        str | None,
        arg(help="Selects the preset. Default: the data's own, else rope.", metavar="rope|cloth|toy"),
    ] = None,
    config: Config = None,
    seed: Seed = 0,
    device: Device = None,
    steps: int | None = None,
) -> Path:
    """Learn a model from tracks, holding out whole episodes and keeping the best weights. It resumes.

    Under `torchrun`, the ranks share each batch.

    Args:
        data: A folder of tracked episodes, or of track files.
        out: The model's folder.
        kind: Ours, GS-Dynamics' GNN, or the name of a kind of your own.
        minutes: Train for this long in all, not for the number of steps in the settings.
        steps: Train for this many steps in all.

    Returns:
        The model's folder.
    """
    from dyg2t_robot.console import hushed, say
    from dyg2t_robot.dynamics.appraisal import advice
    from dyg2t_robot.dynamics.ranks import Ranks
    from dyg2t_robot.dynamics.training import fit, training_settings
    from dyg2t_robot.episodes.dataset import Dataset
    from dyg2t_robot.episodes.tracks import open_tracks
    from dyg2t_robot.errors import BadInput
    from dyg2t_robot.files import claim

    require_at_least(minutes=(minutes, 0.01), seed=(seed, 0), steps=(steps, 1))
    if minutes and steps:
        raise BadInput("give --minutes or --steps, not both")
    source = Dataset(data).manifest()
    if object and source and object != source["object"]:
        raise BadInput(f"{data} shows a {source['object']}, not a {object}")
    settings = training_settings(object or source.get("object", "rope"), kind, config, steps)
    ranks, where = Ranks.joined(device)
    with hushed(not ranks.leads), ExitStack() as stack:
        files, out = open_tracks(data), Path(out)
        ranks.from_leader(lambda: stack.enter_context(claim(out)))
        manifest = fit(files, source, kind, settings, out, minutes, seed, where, ranks=ranks)
        history = manifest["history"]
        say(f"{out}: {history['steps']} steps; held-out key points err by {history['best_error_mm']:.1f} mm.")
        say(advice(manifest["appraisal"]))
    return out


if __name__ == "__main__":
    sys.exit(run(train))
