"""Spring-Gaus: dropped objects, rendered or filmed. Timing and the ground come from its config files."""

import struct
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.importers.parsing import entry, find_folders, numbered, read_json, read_text, shaped, span
from dyg2t_robot.importers.source import Footage, Found, Notes, Options, Recording, each, gather, upright
from hardware.transforms import Transform, rigid

EXPECTED = "a rendered object with camera.json, or real_capture/ with dynamic/cameras_calib.json"

_CALIBRATION = "cameras_calib.json"
_OPENCV_FROM_OPENGL = np.diag([1.0, -1, -1, 1])
# COLMAP's camera models: how many parameters each has, and which have only one focal length.
_PARAMETERS, _ONE_FOCAL = (3, 4, 4, 5, 8, 8, 12, 5, 4, 5, 12), (0, 2, 3, 8, 9)


def find(source: Path, options: Options) -> Found:
    found: Found = {}
    for folder in find_folders(source, r"camera\.json", r"cameras_calib\.json"):
        if (folder / _CALIBRATION).exists():
            sequences = sorted(folder.glob("sequences/*/[!.]*.json"))
            found |= {path: partial(_read_real, folder, path) for path in sequences}
        else:
            found[folder] = partial(_read_rendered, folder)
    # A source may also lie among the sequences, to choose an object or one of its drops.
    dynamic = next((up for up in source.absolute().parents if (up / _CALIBRATION).exists()), None)
    if dynamic and not found and "sequences" in source.absolute().parts:
        sequences = [source] if source.is_file() else sorted(source.rglob("[!.]*.json"))
        found = {path: partial(_read_real, dynamic, path) for path in sequences}
    return found


def _config(folder: Path, kind: str, name: str) -> tuple[dict[str, Any], Transform, float]:
    """The section DATA, `world_from_source`, and the time between frames."""
    folder = folder.absolute()
    places = [folder / f"{name}.yaml", *(up / "config" / kind / f"{name}.yaml" for up in folder.parents)]
    if not (path := next((place for place in places if place.is_file()), None)):
        raise BadInput(f"its timing and ground are in config/{kind}/{name}.yaml; copy that into {folder}")
    with reading(path):
        data = entry(yaml.safe_load(read_text(path)), "DATA")
        ground_m, up = np.array(entry(data, "BC"), float).reshape(-1, 2, 3)[0]
        step_s = float(data["DT"]) if "DT" in data else 1 / float(entry(data, "FREQ"))
        if not (step_s > 0 and up.any()):
            raise ValueError("it needs a positive DT or FREQ, and a normal in BC")
        return data, upright(up, ground_m), step_s


def _read_rendered(folder: Path, notes: Notes) -> Recording:
    data, world_from_source, step_s = _config(folder, "mpm_synthetic", folder.resolve().name)
    with reading(folder / "camera.json"):
        cameras = {entry(camera, "camera"): camera for camera in read_json(folder / "camera.json")}
    pictures = {name: numbered(folder / name, "#.png") for name in cameras}
    numbers = span(
        [*(number for files in pictures.values() for number in files), data.get("FRAME_ALL", 1) - 1]
    )

    def footage(name: str) -> Footage:
        pose, files = np.eye(4), each(pictures[name], numbers)
        pose[:3] = shaped("c2w", entry(cameras[name], "c2w")[:3], 3, 4)
        size = entry(data, "W"), entry(data, "H")
        return Footage.of(
            entry(cameras[name], "K"), pose @ _OPENCV_FROM_OPENGL, files, masks=files, size=size
        )

    times_s = step_s * np.array(numbers)
    return Recording(world_from_source, times_s, gather(cameras, footage, notes), on_table=False)


def _read_real(dynamic: Path, sequence: Path, notes: Notes) -> Recording:
    name = sequence.absolute().parent.name
    data, world_from_source, step_s = _config(dynamic, "real_capture", name)
    poses, names = read_json(dynamic / _CALIBRATION), read_json(sequence)
    cameras = [camera for camera in poses if camera in names]
    count = max((len(names[camera]) for camera in cameras), default=0)
    # The video cameras have the lens of the static scan, whose photos are larger.
    size = np.array([entry(data, "W"), entry(data, "H")])
    focals = _focal_lengths(dynamic.resolve().parent / "static" / "colmap" / name / "cameras.bin")
    (fx, fy), (cx, cy) = focals * size / [entry(data, "W_S"), entry(data, "H_S")], (size - 1) / 2

    def footage(camera: str) -> Footage:
        pose = np.linalg.inv(rigid(*(np.ravel(entry(poses[camera], key)) for key in ("rvecs", "tvecs"))))
        files = each(dict(enumerate(map(Path, names[camera]))), range(count))
        colours = [file and dynamic / "videos_images" / camera / file for file in files]
        masks = [file and dynamic / "videos_masks" / camera / file.with_suffix(".png") for file in files]
        return Footage.of(
            [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], pose, colours, masks=masks, size=size.tolist()
        )

    times_s = step_s * np.arange(count)
    return Recording(world_from_source, times_s, gather(cameras, footage, notes), on_table=False)


def _focal_lengths(path: Path) -> np.ndarray:
    """Of camera 1 in COLMAP's cameras.bin, in pixels."""
    with reading(path), path.open("rb") as file:
        for _ in range(*struct.unpack("<Q", file.read(8))):
            number, model, _, _ = struct.unpack("<iiQQ", file.read(24))
            parameters = np.frombuffer(file.read(8 * _PARAMETERS[model]), "<f8")
            if number == 1:
                return parameters[[0, 0 if model in _ONE_FOCAL else 1]]
        raise ValueError("it has no camera 1")
