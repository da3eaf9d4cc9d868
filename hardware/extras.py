"""Imports the libraries of the `robot` extra, or says how to get them."""

from contextlib import redirect_stdout
from importlib import import_module
from io import StringIO
from typing import Any

from hardware.errors import BadInput

LIBRARIES = {
    "xarm.wrapper": "xarm-python-sdk",
    "pyrealsense2": "pyrealsense2",
    "open3d": "Open3D",
    "PIL.Image": "Pillow",
}
_SYSTEM_PACKAGES = "libusb-1.0-0 libudev1 libgl1 libegl1 libx11-6 libidn2-0"


def library(module: str) -> Any:
    try:
        with redirect_stdout(StringIO()):  # The xArm SDK prints its version.
            return import_module(module)
    except ModuleNotFoundError:
        raise BadInput(
            f'{LIBRARIES[module]} is not installed; in the project\'s folder, run: pip install ".[robot]"'
        ) from None
    except (ImportError, OSError) as error:
        raise BadInput(
            f"{LIBRARIES[module]} does not load ({error}); run: sudo apt-get install {_SYSTEM_PACKAGES}"
        ) from None
