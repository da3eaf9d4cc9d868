"""A model on disk: model.json and weights.safetensors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save

from dyg2t_robot.devices import pick_device
from dyg2t_robot.dynamics.kinds import network_class
from dyg2t_robot.dynamics.rollouts import Network
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.files import read_manifest, write_bytes, write_manifest
from dyg2t_robot.settings import ModelSettings

MANIFEST, WEIGHTS = "model.json", "weights.safetensors"
# What a model that was stored without these settings is.
_EARLIER_SETTINGS: dict[str, dict[str, Any]] = {
    "model": {
        "link_spacings": 1.2,
        "senses_contact": False,
        "senses_grasp": False,
        "uncertainty": False,
        "key_counts": [6, 64],
        "pos_diff": True,
        "position_aware": True,
        "temporal": "attention",
        "align_to": "middle",
        "transformer": True,
        "senses_turns": False,
        "inertia": False,
        "bounces": False,
    },
    "train": {"samplings": 4, "weight_decay": 0.02, "size_spread": 0.0, "jitter_m": 0.0, "noise_m": 0.0},
}
_MAX_COORDINATE_M = 1000.0
_BUNDLED = Path(__file__).parents[1] / "bundled"


@dataclass(frozen=True)
class Model:
    name: str
    network: Network
    manifest: dict[str, Any]
    device: torch.device

    @property
    def settings(self) -> ModelSettings:
        return self.network.settings

    def bound_m(self, doubt_m: float) -> float | None:
        """What a prediction's mean error stays below nine times in ten. None if the model cannot tell."""
        ratio = self.manifest.get("appraisal", {}).get("bound_ratio")
        return ratio and ratio * doubt_m

    def unseen(self, tracks: Tracks) -> Tracks | None:
        """The part of a file that it did not learn from."""
        data, fingerprint = self.manifest["data"], tracks.fingerprint()
        if fingerprint not in data["trained_on"].values():
            return tracks
        return tracks.part(slice(data["held_out_from"], None)) if "held_out_from" in data else None

    def require_steps_in(self, tracks: Tracks) -> None:
        if self.settings.step_by != "time" and tracks.tools.shape[1] == 0:
            raise BadInput(f"{tracks.name} has no tool, and the model {self.name} steps by the tool's travel")

    def require_finite(self, predicted_m: torch.Tensor, max_fraction: float = 0.0) -> None:
        """Raise BadInput if more than `max_fraction` of the (batch, points, 3) predictions have diverged."""
        is_diverged = ~(predicted_m.abs() < _MAX_COORDINATE_M).flatten(1).all(1)
        if int(is_diverged.sum()) > max_fraction * len(predicted_m):
            raise BadInput(
                f"the predictions of the model {self.name} are not finite, or exceed "
                f"{_MAX_COORDINATE_M:.0f} m; its weights are damaged or its training diverged"
            )

    def require(self, **wanted: Any) -> None:
        """Refuse an `object` or a `tool` other than the one trained with, where both are known."""
        for key, value in wanted.items():
            trained = self.manifest[key]
            if key == "tool" and trained and value:
                # The tool's length does not reach the object.
                trained, value = (
                    {part: tool[part] for part in ("kind", "radius_m")} for tool in (trained, value)
                )
            if trained and value and trained != value:
                raise BadInput(f"the model {self.name} was trained with the {key} {trained}, not {value}")


def save_adapted(model: Model, moves: list[Tracks], folder: Path) -> None:
    """A copy that learnt from `moves` as well. It cannot be trained further."""
    data = model.manifest["data"]
    trained_on = data["trained_on"] | {f"adapted/{move.name}": move.fingerprint() for move in moves}
    write_bytes(folder / WEIGHTS, save(model.network.state_dict()))
    write_manifest(
        folder / MANIFEST,
        model.manifest | {"adapted_from": model.name, "data": data | {"trained_on": trained_on}},
    )


def read_model_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_manifest(folder / MANIFEST)
    with reading(folder / MANIFEST):
        if _EARLIER_SETTINGS["model"].keys() - manifest["settings"]["model"].keys():
            manifest["earlier_form"] = True
        for section, earlier in _EARLIER_SETTINGS.items():
            manifest["settings"][section] = earlier | manifest["settings"][section]
    return manifest


def load_model(name: str | Path, device: str | None = None) -> Model:
    """`name` is a folder that `train` wrote, or `bundled:` and an object."""
    name, where = str(name), pick_device(device)
    folder = _BUNDLED / name.removeprefix("bundled:") if name.startswith("bundled:") else Path(name)
    if not (folder / MANIFEST).is_file():
        raise BadInput(f"{name} is not a model: give a folder that `train` wrote, or bundled:OBJECT")
    manifest = read_model_manifest(folder)
    with reading(folder / WEIGHTS):
        network = network_class(manifest["kind"])(ModelSettings(**manifest["settings"]["model"]))
        network.load_state_dict(load_file(folder / WEIGHTS))
        if not all(parameter.isfinite().all() for parameter in network.parameters()):
            raise ValueError("some weights are not finite")
    return Model(name, network.to(where).eval().requires_grad_(False), manifest, where)
