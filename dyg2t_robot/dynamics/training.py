"""Turns a folder of tracks into a model folder."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dyg2t_robot.config import load_settings
from dyg2t_robot.console import progress
from dyg2t_robot.dynamics.appraisal import appraise
from dyg2t_robot.dynamics.batches import Batches
from dyg2t_robot.dynamics.kinds import network_class
from dyg2t_robot.dynamics.pacing import suited_to
from dyg2t_robot.dynamics.ranks import ALONE, Ranks
from dyg2t_robot.dynamics.spill import Spill
from dyg2t_robot.dynamics.store import MANIFEST, load_model, read_model_manifest
from dyg2t_robot.dynamics.trainer import CHECKPOINT, Clock, Trainer
from dyg2t_robot.episodes.lazy import Lazy
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.files import require_unused, write_manifest
from dyg2t_robot.settings import ModelSettings, Settings

Files = Sequence[Tracks]  # Only one at a time need be in memory.

_LONE_SHARE = 0.2  # Less of one recording might not span a history and a step.
# What has other defaults, or is settled otherwise, than when a model could first be stored.
_FORM = (
    *("uncertainty", "patches", "pos_diff", "temporal", "inertia", "senses_grasp", "senses_turns"),
    *(
        "senses_contact",
        "step_by",
        "step_s",
        "step_m",
        "key_spacing_m",
        "key_counts",
        "bounces",
        "link_spacings",
    ),
)


def split(files: Files, share: float, seed: int) -> tuple[Files, Files]:
    """Files to train on, and to hold out. A group stays on one side; a lone recording is cut in two."""
    if len(files) == 1 and (file := files[0]).move is None:
        end = int((1 - max(share, _LONE_SHARE)) * len(file.times))
        return [file.part(slice(max(end, 1)))], [file.part(slice(end, None))]
    of_file = [file.group for file in files]
    if len(groups := sorted(set(of_file))) < 2:
        mend = "collect more moves" if len(files) == 1 else "these files all have the same `group`"
        raise BadInput(f"training holds out whole episodes, so it needs at least two; {mend}")
    count = min(math.ceil(share * len(groups)), len(groups) - 1)
    held = np.isin(of_file, np.random.default_rng(seed).choice(groups, count, replace=False))
    training, held_out = (Lazy(files.__getitem__, np.flatnonzero(side).tolist()) for side in (~held, held))
    return training, held_out


def training_settings(object: str, kind: str, config: Path | None, steps: int | None = None) -> Settings:
    """The GNN's preset lies between the object's and the user's."""
    preset = (
        load_settings(object, Path("gnn")).model_dump(include={"model", "train"}) if kind == "gnn" else None
    )
    return load_settings(object, config, stored=preset, flags={"train": {"steps": steps}} if steps else None)


def fit(
    files: Files,
    source: dict[str, Any],
    kind: str,
    settings: Settings,
    folder: Path,
    minutes: float | None,
    seed: int,
    device: torch.device,
    clock: Clock = time.perf_counter,
    ranks: Ranks = ALONE,
) -> dict[str, Any]:
    """`source` is the dataset's manifest, or empty for bare track files. Returns the model's manifest."""
    make_network = network_class(kind)
    if ranks.count > settings.train.batch:
        raise BadInput(
            f"{ranks.count} ranks cannot share a batch of {settings.train.batch}; raise train.batch"
        )
    training, held_out = split(files, settings.train.held_out_share, seed)
    ours_alone = {} if kind == "dyg2t" else {"uncertainty": False, "bounces": False}
    suited = ours_alone | suited_to(training, settings.model.model_copy(update=ours_alone))
    manifest: dict[str, Any] = {key: source.get(key) for key in ("object", "tool", "rig")} | {
        "kind": kind,
        "seed": seed,
        "settings": settings.model_dump(mode="json", include={"model", "train"}),
        "data": {
            "sim": source["settings"]["sim"][source["object"]] if source.get("rig") == "sim" else None,
            **_provenance(files, training, held_out),
        },
    }
    manifest["settings"]["model"] |= suited
    ranks.require_same([manifest, minutes], "data or settings")
    manifest = ranks.from_leader(lambda: _as_begun(folder, manifest))
    settings = settings.model_copy(update={"model": ModelSettings(**manifest["settings"]["model"])})
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = make_network(settings.model).to(device)
    trainer = Trainer(network, settings.train, folder, minutes, clock, ranks)
    if trainer.done() < 1:
        # Beside the model, since the system's temporary folder is often in memory.
        folder.mkdir(parents=True, exist_ok=True)
        with Spill(folder) as spill:
            batches = Batches(training, settings, settings.train.samplings, seed, device, spill)
            scoring = list(Batches(held_out, settings, 1, seed, device, spill).fixed())
        ranks.from_leader(lambda: write_manifest(folder / MANIFEST, manifest))
        with progress("Training", 1.0) as advance:
            trainer.run(batches, scoring, seed, advance)

    def finished() -> dict[str, Any]:
        appraisal = appraise(load_model(folder, str(device)), network, training, held_out)
        whole = manifest | {"appraisal": appraisal, "history": asdict(trainer.history)}
        write_manifest(folder / MANIFEST, whole)
        return whole

    return ranks.from_leader(finished)


def _provenance(files: Files, training: Files, held_out: Files) -> dict[str, Any]:
    if len(files) == 1:
        return {
            "trained_on": {files[0].name: files[0].fingerprint()},
            "held_out_from": len(training[0].times),
        }
    sides = {"trained_on": training, "held_out": held_out}
    return {name: {file.name: file.fingerprint() for file in side} for name, side in sides.items()}


def _as_begun(folder: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    """Refuses a folder that holds another model. One that an earlier release began keeps its form."""
    if not (folder / MANIFEST).exists():
        require_unused(folder)
        return manifest
    stored = read_model_manifest(folder)
    if stored.get("earlier_form"):
        manifest["earlier_form"] = True
        manifest["settings"]["model"] |= {key: stored["settings"]["model"][key] for key in _FORM}
    # A larger budget goes on from the checkpoint.
    stored["settings"]["train"]["steps"] = manifest["settings"]["train"]["steps"]
    for key, value in manifest.items():
        if stored[key] != value:
            raise BadInput(f"{folder} holds a model that differs in its {key}; choose a new --out")
    if "history" in stored and not (folder / CHECKPOINT).exists():
        raise BadInput(
            f"{folder} holds a finished model with no checkpoint to go on from; choose a new --out"
        )
    return manifest
