"""`python -m benchmarks [NAME ...]` writes benchmarks/results/NAME.json. Run it on a quiet machine.

Those whose module has a function `on` can also renew one row, as in `gs_dynamics:toy`.
"""

import argparse
import json
import sys
import tempfile
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

import torch

from benchmarks.publishing import RESULTS, publish, stored
from benchmarks.spread import SPREAD
from dyg2t_robot.errors import BadInput
from dyg2t_robot.workers.spread import Spread

NAMES = (
    "planning",
    "planning_family",
    "planning_toy",
    "planning_cloth",
    "gs_dynamics",
    "rollouts",
    "searches",
    "prediction",
    "tuning",
    "comparison",
    "rod",
    "amounts",
    "drop",
    "ablations",
    "key_points",
    "adaptation",
    "guidance",
    "real_rope",
    "tracking",
    "tracker_speed",
    "tracker_memory",
    "tracker_terms",
    "real_scene",
    "sensor_noise",
    "real_depth",
    "real_prompts",
    "real_clouds",
    "block_video",
    "perception",
    "video",
    "targets",
    "viewer",
    "calibration",
    "recording",
    "kills",
    "streaming",
    "spreading",
    "commands",
    "scaling",
)
ON_CUDA = ("cuda", "cuda_tracking")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES + ON_CUDA)}; default: all"
    )
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep data and finished trainings here, to go on from later"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="processes for trials; default: every core")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run trials on this Dask cluster")
    given = parser.parse_args()
    if given.scheduler and not given.keep:
        parser.error("--scheduler needs --keep, with a folder that every worker sees")
    SPREAD.set(Spread(given.workers, given.scheduler))
    if given.keep:
        given.keep.mkdir(parents=True, exist_ok=True)
    for asked in given.names or NAMES + ON_CUDA * torch.cuda.is_available():
        name, _, row = asked.partition(":")
        module = import_module(f"benchmarks.{name}")
        with nullcontext(given.keep) if given.keep else tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder).absolute()
            result = stored(name) | {row: module.on(scratch, row)} if row else module.measure(scratch)
        text = json.dumps(
            json.loads(json.dumps(result, default=float), parse_float=lambda x: float(f"{float(x):.4g}")),
            indent=1,
        )
        (RESULTS / f"{name}.json").write_text(text + "\n")
        print(name, text)
        publish()


if __name__ == "__main__":
    try:
        main()
    except BadInput as error:
        sys.exit(f"error: {error}")
