"""A tracked episode's Gaussians and masks. Frames are numbered as in its track file."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np
import torch

from dyg2t_robot.episodes.streams import array_stream
from dyg2t_robot.errors import reading
from dyg2t_robot.files import FORMAT_VERSION, atomically, write_bytes
from dyg2t_robot.gaussians.model import Gaussians, rotation_matrices

GAUSSIAN_FILE, _PLY_FILE, _MASK_FILE = "gaussians.npz", "gaussians.ply", "masks.zip"
_FIXED = ("scales_m", "opacities", "colours")


class AppearanceWriter(ExitStack):
    """The files appear when it is left without an error."""

    def __init__(self, folder: Path, first: Gaussians, gains: torch.Tensor) -> None:
        super().__init__()
        write_bytes(folder / _PLY_FILE, first.to_ply())
        constants = {name: getattr(first, name).cpu().numpy() for name in _FIXED}
        constants |= {"camera_gains": gains.exp().cpu().numpy(), "format_version": FORMAT_VERSION}
        self._add = self.enter_context(array_stream(folder / GAUSSIAN_FILE, constants))
        self._masks = self.enter_context(ZipFile(self.enter_context(atomically(folder / _MASK_FILE)), "w"))
        self._frame = 0

    def add(self, gaussians: Gaussians, labels: dict[str, np.ndarray]) -> None:
        self._add(means_m=gaussians.means_m.cpu().numpy(), wxyz=gaussians.wxyz().astype(np.float16))
        for name, image in labels.items():
            self._masks.writestr(f"{self._frame:05d}_{name}.png", cv2.imencode(".png", image)[1].tobytes())
        self._frame += 1


class Appearance:
    def __init__(self, folder: Path) -> None:
        self._folder = Path(folder)
        with reading(self._folder / GAUSSIAN_FILE), np.load(self._folder / GAUSSIAN_FILE) as file:
            self.arrays = {name: torch.as_tensor(file[name]) for name in (*_FIXED, "means_m", "wxyz")}
            self.camera_gains = file["camera_gains"]

    def gaussians(self, frame: int, device: torch.device | str = "cpu") -> Gaussians:
        means_m, wxyz = (self.arrays[name][frame].to(device, torch.float32) for name in ("means_m", "wxyz"))
        return Gaussians(means_m, rotation_matrices(wxyz), *(self.arrays[name].to(device) for name in _FIXED))

    def labels(self, frame: int, camera: str) -> np.ndarray | None:
        """255 is the object, 0 the background and 128 hidden or doubtful. None if the camera had no mask."""
        if (png := self._masks.get(f"{frame:05d}_{camera}.png")) is None:
            return None
        with reading(self._folder / _MASK_FILE):
            return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)

    @cached_property
    def _masks(self) -> dict[str, bytes]:
        """They are small, and opening the archive for each would take time in the square of the frames."""
        with reading(self._folder / _MASK_FILE), ZipFile(self._folder / _MASK_FILE) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
