"""A rig's calibrations: numbered folders, of which the newest for the mounted tool counts."""

from pathlib import Path

from calibration.record import Calibration
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.files import read_manifest
from dyg2t_robot.rig_settings import RigSettings

FILE = "calibration.json"


def read_calibration(folder: Path) -> Calibration:
    with reading(folder / FILE):
        return Calibration(**read_manifest(folder / FILE)["calibration"])


def current(rig: RigSettings) -> tuple[Path, Calibration]:
    """`rig.calibration` may also name one calibration's own folder."""
    root, tools = Path(rig.calibration), []
    for path in [*root.glob(FILE), *sorted(root.glob(f"[0-9]*/{FILE}"), reverse=True)]:
        calibration = read_calibration(path.parent)
        if (calibration.rig == "sim") == rig.real:
            continue
        if calibration.tool == rig.tool:
            return path.parent, calibration
        tools.append(calibration.tool)
    found = f"is for the tool ({tools[0]}), not ({rig.tool})" if tools else "holds no calibration"
    raise BadInput(f"{root} {found}; run: dyg2t-robot calibrate --rig rig.yaml")


def next_folder(rig: RigSettings) -> Path:
    if ((root := Path(rig.calibration)) / FILE).exists():
        raise BadInput(f"the rig's `calibration` names one calibration, {root}; give --out for a new one")
    numbers = [int(path.name) for path in root.glob("[0-9]*") if path.name.isdecimal()]
    return root / f"{max(numbers, default=0) + 1:04d}"
