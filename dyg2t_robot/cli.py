"""Turns a command's function into flags, and its outcome into an exit status."""

import gc
import signal
import sys
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import tyro

from dyg2t_robot.errors import BadInput, ObjectLost
from hardware.errors import RigFault


def run(command: Callable[..., Any], arguments: Sequence[str] | None = None, prog: str | None = None) -> int:
    gc.set_threshold(100_000)  # At Python's default, collecting takes a quarter of the imports' time.
    # A polite kill must stop the arm just as Ctrl-C does.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        reject_repeated_flags(sys.argv[1:] if arguments is None else arguments)
        result = tyro.cli(command, args=arguments, prog=prog)
    except BadInput as error:
        return _fail(2, f"error: {error}")
    except (RigFault, ObjectLost, OSError) as error:
        return _fail(4, f"fault: {error}")
    except KeyboardInterrupt:
        return _fail(130, "interrupted")
    return getattr(result, "exit_status", 0)


def reject_repeated_flags(arguments: Sequence[str]) -> None:
    """Raise BadInput if a flag occurs twice in any spelling, since the parser would keep only the last."""
    spellings: dict[str, str] = {}
    for argument in takewhile(lambda argument: argument != "--", arguments):
        if argument.startswith("--"):
            spelling = argument.partition("=")[0]
            name = spelling[2:].replace("_", "-").removeprefix("no-")
            if name in spellings:
                detail = f" (as {spellings[name]} and {spelling})" if spellings[name] != spelling else ""
                raise BadInput(f"--{name} is given more than once{detail}; give it once")
            spellings[name] = spelling


def _fail(status: int, message: str) -> int:
    print(message, file=sys.stderr)
    return status
