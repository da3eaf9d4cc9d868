"""Writes an .npz file frame by frame, so that memory does not grow with its length."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import write_array, write_array_header_1_0

from dyg2t_robot.files import atomically


@contextmanager
def array_stream(path: Path, constants: dict[str, Any]) -> Iterator[Callable[..., None]]:
    """Yields a function that takes one frame of each array by name. An error leaves no file."""
    spools: dict[str, tuple[IO[bytes], np.ndarray]] = {}
    frames = 0
    with ExitStack() as stack:

        def add(**arrays: Any) -> None:
            nonlocal frames
            frames += 1
            for name, array in arrays.items():
                if name not in spools:
                    spools[name] = (
                        stack.enter_context(tempfile.TemporaryFile(dir=path.parent)),
                        np.asarray(array),
                    )
                spools[name][0].write(np.asarray(array, spools[name][1].dtype).tobytes())

        yield add
        with atomically(path) as partial, ZipFile(partial, "w") as archive:
            for name, constant in constants.items():
                with archive.open(f"{name}.npy", "w") as member:
                    write_array(member, np.asarray(constant), allow_pickle=False)
            for name, (spool, first) in spools.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    header = {
                        "descr": first.dtype.str,
                        "fortran_order": False,
                        "shape": (frames, *first.shape),
                    }
                    write_array_header_1_0(member, header)
                    spool.seek(0)
                    shutil.copyfileobj(spool, member)
