"""Errors that a user can mend. Faults of the rig are in `hardware.errors`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hardware.errors import BadInput as BadInput


class ObjectLost(Exception):
    """The cameras do not show the object."""


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Name the file when reading it fails. Parsers raise all kinds of errors on a damaged one."""
    try:
        yield
    except BadInput:
        raise
    except FileNotFoundError as error:
        raise BadInput(f"{error.filename or path} does not exist") from error
    except Exception as error:
        raise BadInput(f"cannot read {path}: {error}") from error
