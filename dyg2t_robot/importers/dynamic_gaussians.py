"""Dynamic 3D Gaussians: a sequence's pictures, or the params.npz that was fitted to them."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from jaxtyping import Float

from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.importers.parsing import entry, find_folders, read_arrays, read_json, shaped
from dyg2t_robot.importers.source import Footage, Found, Notes, Options, Recording, each, gather, upright

EXPECTED = "a sequence with train_meta.json, or a params.npz"
PARAMS = "params.npz"
WORLD_FROM_SOURCE = upright((0, -1, 0))

_META = "train_meta.json"


def find(source: Path, options: Options) -> Found:
    folders = (
        [source.parent] if source.is_file() else find_folders(source, re.escape(_META), re.escape(PARAMS))
    )
    fitted = (
        {} if options.pictures else {f / PARAMS: _sequence_of(f) for f in folders if (f / PARAMS).exists()}
    )
    if source.suffix == ".npz" and source.is_file() and not options.pictures:
        fitted = {source: _sequence_of(source.parent)}
    found: Found = {path: partial(_read, path, sequence, options) for path, sequence in fitted.items()}
    done = {sequence.resolve() for sequence in fitted.values() if sequence}
    rest = (folder for folder in folders if (folder / _META).exists() and folder.resolve() not in done)
    return found | {folder: partial(_read, None, folder, options) for folder in rest}


def _sequence_of(output: Path) -> Path | None:
    """data/SEQUENCE, for output/EXPERIMENT/SEQUENCE."""
    output = output.absolute()
    places = output, output.parent.parent.parent / "data" / output.name
    return next((place for place in places if (place / _META).exists()), None)


def read_foreground(path: Path) -> Float[np.ndarray, "frames points 3"]:
    """The centres of the foreground's Gaussians that are more opaque than not."""
    means, segments, logits = read_arrays(path, "means3D", "seg_colors", "logit_opacities")
    count = shaped(f"means3D of {path}", means, "T", "N", 3).shape[1]
    kept = shaped(f"seg_colors of {path}", segments, count, 3)[:, 0] > 0.5
    kept &= shaped(f"logit_opacities of {path}", logits, count, 1)[:, 0] > 0
    if not kept.any():
        raise BadInput(f"{path} has {count} Gaussians, and none that is opaque and in the foreground")
    return means[:, kept]


def frame_numbers(names: list[list[str]], count: int, notes: Notes) -> list[int]:
    """The numbers in the file names of the first `count` time steps; where they do not rise, their order."""
    if count > len(names):
        raise BadInput(f"its tracks have {count} frames, and its metadata only {len(names)}")
    if count < len(names):
        notes.append(f"its tracks end after {count} of {len(names)} frames")
    digits = (re.findall(r"\d+", PureWindowsPath(step[0]).stem) if step else [] for step in names)
    numbers = [int(found[-1]) if found else -1 for found in digits]
    return (numbers if (np.diff(numbers, prepend=-1) > 0).all() else list(range(len(names))))[:count]


def _read(params: Path | None, sequence: Path | None, options: Options, notes: Notes) -> Recording:
    points_m, footage = None if params is None else options.unit_m * read_foreground(params), {}
    numbers = list(range(0 if points_m is None else len(points_m)))
    if sequence:
        with reading(sequence / _META):
            meta = read_json(sequence / _META)
            numbers = frame_numbers(entry(meta, "fn"), len(numbers) or len(meta["fn"]), notes)
            footage = _footage(sequence, meta, len(numbers), options.unit_m, notes)
    times_s = np.array(numbers) / options.fps
    # A sequence may be fitted more than once.
    group = sequence.resolve().name if sequence else None
    return Recording(
        WORLD_FROM_SOURCE,
        times_s,
        footage,
        None,
        points_m,
        bool(params),
        group,
        on_table=False,
        ground_known=False,
    )


def _footage(
    sequence: Path, meta: dict[str, Any], count: int, unit_m: float, notes: Notes
) -> dict[str, Footage]:
    """A time step may lack cameras, so each is known by its pictures' folder, or else by its place."""
    views: dict[str, dict[int, tuple[Path, Any, Any]]] = defaultdict(dict)
    for step in range(count):
        paths = [Path(*PureWindowsPath(name).parts) for name in meta["fn"][step]]
        by_folder = len({path.parent for path in paths}) == len(paths) and all(p.parent.name for p in paths)
        for place, view in enumerate(
            zip(paths, entry(meta, "k")[step], entry(meta, "w2c")[step], strict=True)
        ):
            views[view[0].parent.as_posix() if by_folder else str(place)][step] = view

    def footage(key: str) -> Footage:
        paths, ks, inverses = zip(*views[key].values(), strict=True)
        if not (np.allclose(ks, ks[0], atol=0.01) and np.allclose(inverses, inverses[0], atol=1e-5)):
            raise BadInput("it moves or zooms, and only fixed cameras are read")
        pose, names = (
            np.linalg.inv(inverses[0]),
            each(dict(zip(views[key], paths, strict=True)), range(count)),
        )
        pose[:3, 3] *= unit_m
        colours = [name and sequence / "ims" / name for name in names]
        masks = [name and sequence / "seg" / name.with_suffix(".png") for name in names]
        return Footage.of(ks[0], pose, colours, masks=masks, size=(entry(meta, "w"), entry(meta, "h")))

    return gather(views, footage, notes)
