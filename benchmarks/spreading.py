"""Wall time of `collect` and `track` on rope: one episode after another, in threads, and in processes."""

import tempfile
import time
from pathlib import Path
from typing import Any

from dyg2t_robot.collect import collect
from dyg2t_robot.parallel import cores
from dyg2t_robot.track import track

_MOVES = 36  # Few enough for threads to be the default.


def measure(scratch: Path) -> dict[str, Any]:
    seconds = {}
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        (config := Path(name) / "settings.yaml").write_text("record: {moves_per_episode: 9}")
        track(collect(1, Path(name) / "warm"))
        for way, workers in {"one": 1, "threads": None, "processes": cores()}.items():
            began_s = time.perf_counter()
            data = collect(_MOVES, Path(name) / way, config=config, seed=9700, workers=workers)
            collected_s = time.perf_counter()
            track(data, workers=workers)
            seconds[way] = {"collect": collected_s - began_s, "track": time.perf_counter() - collected_s}
    return {"cores": cores(), "moves": _MOVES, "seconds": seconds}
