"""Writes tracks and Gaussians as the params.npz of Dynamic 3D Gaussians, whose y points down."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from scipy.special import logit

from dyg2t_robot.console import progress, say
from dyg2t_robot.episodes.appearance import GAUSSIAN_FILE, Appearance
from dyg2t_robot.episodes.tracks import TRACK_FILE, Tracks, bridged, load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.files import write_arrays, write_manifest
from dyg2t_robot.importers.dynamic_gaussians import PARAMS, WORLD_FROM_SOURCE
from dyg2t_robot.importers.outcomes import Outcome, report, staged
from hardware.transforms import unit

Arrays = dict[str, np.ndarray]

_CAMERA_SLOTS = 50
_GREY, _OPACITY, _MIN_SCALE_M = 0.6, 0.99, 0.0005


def export_params(source: Path, out: Path) -> None:
    """`source` is a dataset, one of its episodes, or a track file."""
    if single := next((path for path in (source, source / TRACK_FILE) if path.is_file()), None):
        files = {single: Tracks.load(single, single.name)}
    else:
        files = {source / tracks.name: tracks for tracks in load_tracks(source)}
    outcomes = [Outcome(str(path)) for path in files]
    with staged(out) as folder:
        with progress("Exporting", len(files)) as advance:
            for (path, tracks), outcome in zip(files.items(), outcomes, strict=True):
                try:
                    _export(path, tracks, folder, outcome)
                except BadInput as error:
                    outcome.skipped = str(error)
                advance(1)
        done = report(folder, {"source": str(source), "to": "dynamic-3d-gaussians"}, outcomes)
    say(f"Exported {len(done)} of {len(files)} recordings, each as {out / 'NAME' / PARAMS}.")


def _export(path: Path, tracks: Tracks, out: Path, outcome: Outcome) -> None:
    name = path.resolve().parent.name if path.name == TRACK_FILE else path.stem
    if (out / name).exists():
        raise BadInput(f"another recording is also named {name}")
    if path.name == TRACK_FILE and (path.parent / GAUSSIAN_FILE).exists():
        appearance = Appearance(path.parent)
        params = _params(
            {key: array.numpy() for key, array in appearance.arrays.items()}, appearance.camera_gains
        )
    else:
        outcome.notes.append("it has no Gaussians, so each track becomes a round grey one")
        params = _params(_beads(tracks), np.ones((0, 3)))
    write_arrays(out / name / PARAMS, **{key: array.astype(np.float32) for key, array in params.items()})
    write_manifest(out / name / "times.json", {"times": tracks.times.tolist()})
    outcome.written, outcome.frames = name, len(tracks.times)


def _beads(tracks: Tracks) -> Arrays:
    """Gaussians that just touch. Their format has no gaps, so those are bridged."""
    if (seen := tracks.valid.any(0)).sum() < 2:
        raise BadInput("it has almost no valid points")
    means_m = bridged(tracks.points[:, seen], tracks.valid[:, seen], tracks.times)
    frames, count, _ = means_m.shape
    spacing_m = np.median(KDTree(means_m[0]).query(means_m[0], 2)[0][:, 1])
    return {
        "means_m": means_m,
        "wxyz": np.tile([1.0, 0, 0, 0], (frames, count, 1)),
        "scales_m": np.full((count, 3), max(spacing_m / 2, _MIN_SCALE_M)),
        "opacities": np.full(count, _OPACITY),
        "colours": np.full((count, 3), _GREY),
    }


def _params(gaussians: Arrays, gains: np.ndarray) -> Arrays:
    theirs_from_world, (frames, count, _) = WORLD_FROM_SOURCE[:3, :3].T, gaussians["means_m"].shape
    # Composing is linear in the quaternion, so one matrix does it for all.
    basis = Rotation.from_matrix(theirs_from_world) * Rotation.from_quat(np.eye(4), scalar_first=True)
    wxyz = unit(gaussians["wxyz"].reshape(-1, 4).astype(float)) @ basis.as_quat(scalar_first=True)
    log_gains = np.pad(np.log(gains), ((0, max(_CAMERA_SLOTS - len(gains), 0)), (0, 0)))
    return {
        "means3D": gaussians["means_m"] @ theirs_from_world.T,
        "rgb_colors": np.tile(gaussians["colours"], (frames, 1, 1)),
        "unnorm_rotations": wxyz.reshape(frames, count, 4),
        "seg_colors": np.tile([1.0, 0, 0], (count, 1)),
        "logit_opacities": logit(gaussians["opacities"].clip(1e-6, 1 - 1e-6))[:, None],
        "log_scales": np.log(gaussians["scales_m"]),
        "cam_m": log_gains,
        "cam_c": np.zeros_like(log_gains),
    }
