"""The supplement's Table 2 again: predicted video with and without resampled key points."""

from pathlib import Path
from typing import Any

from dyg2t_robot.collect import collect
from dyg2t_robot.predict import predict
from dyg2t_robot.track import track


def measure(scratch: Path) -> dict[str, Any]:
    track(data := collect(30, scratch / "data", seed=9270))
    result = {}
    for moves in (1, 5):
        for resample in (True, False):
            name = f"{moves}_moves_{'resampled' if resample else 'fixed'}"
            scores = predict(data, "bundled:rope", scratch / name, open_loop=moves, resample=resample)
            result[name] = {key: value for key, value in scores.items() if isinstance(value, float)}
    return result
