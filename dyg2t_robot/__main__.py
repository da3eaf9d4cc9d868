"""`dyg2t-robot NAME`: the same as `python -m dyg2t_robot.NAME`."""

import argparse
import sys
from importlib import import_module

from dyg2t_robot.cli import run

COMMANDS = {
    "demo": "put a simulated object into a shape",
    "collect": "let the robot explore, and record it",
    "track": "turn recordings into tracks",
    "train": "learn a model from tracks",
    "evaluate": "score a model's predictions",
    "predict": "render predicted video beside the recording",
    "goal": "make a target: from the scene, a named shape or a sketch",
    "convert": "import another project's recording, or export tracks",
    "plan": "put the object into a target shape",
    "view": "show an episode, a run or a goal in the browser",
    "calibrate": "find where the cameras, the arm and the table are",
    "doctor": "list the devices, and check a rig",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="dyg2t-robot")
    commands = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(sys.argv[1:2]).name
    return run(getattr(import_module(f"dyg2t_robot.{name}"), name), sys.argv[2:], f"dyg2t-robot {name}")


if __name__ == "__main__":
    sys.exit(main())
