"""Tasks that a worker can import quickly."""

import os
import signal
import time

from dyg2t_robot.console import say
from dyg2t_robot.errors import BadInput


def note(path, deaths=0):
    """Adds its process's number to a file, and dies the first `deaths` times."""
    with path.open("a") as file:
        print(os.getpid(), file=file)
    yield 1
    if len(path.read_text().split()) <= deaths:
        os.kill(os.getpid(), signal.SIGKILL)
    say(f"[{path.name}] is done")
    yield 1


def refuse():
    yield 0
    raise BadInput("no good")


def linger(path):
    path.with_name(f"{os.getpid()}.pid").touch()
    while True:
        time.sleep(0.02)
        yield 0
