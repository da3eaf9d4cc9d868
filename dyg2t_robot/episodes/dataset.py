"""A folder of episodes, all from one rig, object and tool."""

from pathlib import Path
from typing import Any, Self

from dyg2t_robot.episodes.manifests import DatasetManifest, validate_manifest
from dyg2t_robot.episodes.recording import EPISODE_FILE, Episode
from dyg2t_robot.errors import BadInput
from dyg2t_robot.files import read_manifest, require_unused, write_manifest
from dyg2t_robot.settings import Settings
from hardware.kinematics import Tool


class Dataset:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self._manifest = self.folder / "dataset.json"

    @classmethod
    def of_episode(cls, episode: Episode) -> Self:
        return cls(episode.folder.resolve().parent)

    def manifest(self) -> dict[str, Any]:
        """With the optional keys filled in. Empty for a folder of bare track files."""
        if not self._manifest.exists():
            return {}
        manifest = validate_manifest(DatasetManifest, read_manifest(self._manifest), self._manifest)
        manifest.settings.setdefault("object", manifest.object)
        return manifest.model_dump()

    def begin(self, rig: str, tool: Tool | None, settings: Settings, prompt: str | None) -> None:
        """Start a new dataset, or check that these moves belong in the existing one."""
        identity = {"rig": rig, "object": settings.object, "tool": tool and tool.model_dump()}
        if not (stored := self.manifest()):
            require_unused(self.folder)
            write_manifest(self._manifest, identity | {"prompt": prompt, "settings": settings.model_dump()})
            return
        if rig == stored["rig"] == "sim" and (name := settings.object) == stored["object"]:
            stored[name] = stored["settings"]["sim"][name]
            identity[name] = settings.sim.model_dump(mode="json")[name]
        for key, value in identity.items():
            if stored[key] != value:
                raise BadInput(
                    f"{self.folder} was collected with {key} {stored[key]}, not {value}; "
                    "use the same --rig, --object and --config, or a new --out"
                )

    def episodes(self) -> list[Episode]:
        return [Episode(path.parent) for path in sorted(self.folder.glob(f"episode_[0-9]*/{EPISODE_FILE}"))]

    def count_moves(self) -> int:
        return sum(len(episode.moves()) for episode in self.episodes())

    def next_index(self) -> int:
        numbers = [path.name.removeprefix("episode_") for path in self.folder.glob("episode_*")]
        return max((int(number) for number in numbers if number.isdecimal()), default=-1) + 1

    def episode_folder(self, index: int) -> Path:
        return self.folder / f"episode_{index:04d}"
