"""Single key presses, from a terminal or from a pipe."""

import os
import re
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager

from dyg2t_robot.control.teleop import QUIT

_ARROWS = {"A": "w", "B": "s", "C": "d", "D": "a"}


@contextmanager
def keyboard() -> Iterator[Iterator[str]]:
    if not sys.stdin.isatty():
        yield iter(lambda: sys.stdin.read(1), "")
        return
    terminal = sys.stdin.fileno()
    before = termios.tcgetattr(terminal)
    tty.setcbreak(terminal)  # Ctrl-C still interrupts.
    try:
        yield _latest(terminal)
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, before)


def _latest(terminal: int) -> Iterator[str]:
    """A held key repeats faster than the arm steps. Only the last press counts, so letting go stops it."""
    while typed := os.read(terminal, 4096).decode(errors="ignore"):
        keys = re.sub(r"\x1b[\[O][0-9;]*(.)", lambda match: _ARROWS.get(match[1], "?"), typed).lower()
        yield QUIT if QUIT in keys else keys[-1]
