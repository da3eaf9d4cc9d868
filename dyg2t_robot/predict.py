"""The `predict` command."""

import sys
from pathlib import Path
from typing import Any

from dyg2t_robot.cli import run
from dyg2t_robot.options import Device, require_at_least


def predict(
    data: Path,
    /,
    model: str,
    out: Path,
    moves: Path | None = None,
    open_loop: int = 1,
    resample: bool = True,
    camera: str | None = None,
    device: Device = None,
) -> dict[str, Any]:
    """Render the model's prediction of each episode beside its recording, and score it.

    Args:
        data: A folder of tracked episodes.
        model: A folder that `train` wrote, or bundled:OBJECT.
        out: A new folder for the videos and predict.json.
        moves: Predict these pushes from each episode's first frame, in place of the recorded ones.
            A JSON file with `moves`, such as a run's result.json.
        open_loop: How many recorded moves to predict before starting again from the tracked state.
        resample: Sample a rope's key points afresh before each move.
        camera: The camera to film from. Default: the first. Scores use all of them.

    Returns:
        The content of predict.json: `psnr_db`, `ssim`, `j_and_f` and more, overall and for each episode.
    """
    from dyg2t_robot.config import load_settings
    from dyg2t_robot.console import progress, say
    from dyg2t_robot.dynamics.evaluation import means_of
    from dyg2t_robot.dynamics.store import load_model
    from dyg2t_robot.episodes.appearance import GAUSSIAN_FILE
    from dyg2t_robot.episodes.dataset import Dataset
    from dyg2t_robot.errors import BadInput
    from dyg2t_robot.files import claim, require_unused, write_bytes, write_manifest
    from dyg2t_robot.gaussians.render import rendering_device
    from dyg2t_robot.reports.mp4 import encode_mp4
    from dyg2t_robot.video.filming import Film
    from dyg2t_robot.video.given_moves import read_moves
    from dyg2t_robot.video.scores import load_lpips

    require_at_least(open_loop=(open_loop, 1))
    require_unused(out := Path(out))
    dataset, loaded, lpips = Dataset(data), load_model(model, str(rendering_device(device))), load_lpips()
    if not (episodes := [e for e in dataset.episodes() if (e.folder / GAUSSIAN_FILE).exists()]):
        raise BadInput(f"{data} has no episode with Gaussians; run `dyg2t-robot track` first")
    source, cameras = dataset.manifest(), list(episodes[0].calibration.cameras)
    loaded.require(object=source.get("object"), tool=source.get("tool"))
    if camera not in (None, *cameras):
        raise BadInput(f"there is no camera {camera}; the choices are {', '.join(cameras)}")
    settings = load_settings(source.get("object", "rope"))
    # Key points that were sampled on a fold would join its layers.
    resample &= settings.track.body == "chain"
    given = moves and read_moves(
        moves, (loaded.manifest["tool"] or dict(settings.rig.tool))["radius_m"], settings
    )
    scores, trained_on = {}, []
    with claim(out), progress("Predicting", len(episodes)) as advance:
        for episode in episodes:
            film, name = Film(episode, loaded, camera or cameras[0], resample, lpips), episode.folder.name
            if given or film.clips:
                pictures = film.given(given) if given else film.recorded(open_loop)
                write_bytes(out / f"{name}.mp4", encode_mp4(pictures, 15 if given else 6))
                scores[name] = means_of(film.scores)
                if loaded.unseen(film.tracks) is not film.tracks:
                    trained_on.append(name)
            advance(1)
        if not scores:
            raise BadInput(f"{data} records no motion; give some pushes with --moves")
        overall = means_of(list(scores.values()))
        used = {
            "model": str(model),
            "moves": moves and str(moves),
            "open_loop": open_loop,
            "resample": resample,
        }
        write_manifest(
            out / "predict.json",
            result := overall | {"settings": used, "episodes": scores, "trained_on": trained_on},
        )
    say(
        f"Wrote {len(scores)} videos to {out}.",
        *(f"\n  {name:15} {value:6.2f}" for name, value in overall.items()),
    )
    if trained_on:
        say(f"The model was trained on {len(trained_on)} of these episodes, which flatters the scores.")
    return result


if __name__ == "__main__":
    sys.exit(run(predict))
