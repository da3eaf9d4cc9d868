"""Tool motion that a user gives: a JSON file with `moves`, as in a run's result.json."""

import json
from pathlib import Path

import numpy as np

from dyg2t_robot.dynamics.clips import Clip
from dyg2t_robot.errors import reading
from dyg2t_robot.settings import Settings
from hardware.tube import arc_lengths, interpolate

_FRAME_M = 0.005
_MAX_M = 2.0
_MAX_MOVES = 200


def read_moves(path: Path, tool_radius_m: float, settings: Settings) -> list[Clip]:
    with reading(path):
        try:
            moves = json.loads(Path(path).read_bytes())["moves"]
            strokes_m = [
                np.array([move["start"], *move.get("via", []), move["end"]], float) for move in moves
            ]
        except AttributeError, KeyError, TypeError:
            strokes_m = []
        if not 0 < len(strokes_m) <= _MAX_MOVES or any(path_m.shape[1:] != (3,) for path_m in strokes_m):
            raise ValueError(
                f'it must be {{"moves": [{{"start": [x, y, z], "end": [x, y, z]}}]}}, '
                f"with 1 to {_MAX_MOVES} moves"
            )
        if not (np.abs(np.vstack(strokes_m)) < _MAX_M).all():
            raise ValueError(f"a position is not within {_MAX_M:g} m of the origin; are they in millimetres?")
    clips = []
    for move, path_m in zip(moves, strokes_m, strict=True):
        along_m = arc_lengths(path_m)
        frames = np.arange(int(along_m[-1] / _FRAME_M) + 2)
        tools_m = interpolate(np.linspace(0, along_m[-1], len(frames)), along_m, path_m)[:, None]
        held = (frames < frames[-1])[:, None] & (move.get("kind") == "grasp")
        times_s = frames * _FRAME_M / (settings.grasp if held.any() else settings.push).speed_m_s
        clips.append(Clip(frames, times_s, tools_m, held, np.array([tool_radius_m]), True))
    return clips
