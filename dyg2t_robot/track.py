"""The `track` command."""

import sys
from pathlib import Path

from dyg2t_robot.cli import run
from dyg2t_robot.options import Config, Device, Prompt, Scheduler, Workers


def track(
    data: Path,
    /,
    prompt: Prompt = None,
    config: Config = None,
    device: Device = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> int:
    """Mask each episode and track it as dynamic 3D Gaussians. Episodes that have a tracks.npz are left alone.

    Args:
        data: A dataset that `collect` or `convert` wrote, or the directory of one of its episodes.

    Returns:
        The number of episodes that this call tracked.
    """
    from dyg2t_robot.console import say
    from dyg2t_robot.pipelines.track_dataset import track_dataset
    from dyg2t_robot.workers.spread import Spread

    count = track_dataset(Path(data), prompt, config, device, Spread(workers, scheduler))
    say(f"Tracked {count} episodes in {data}.")
    return count


if __name__ == "__main__":
    sys.exit(run(track))
