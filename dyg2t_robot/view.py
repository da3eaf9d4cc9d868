"""The `view` command."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tyro.conf import Positional, Suppress, arg

from dyg2t_robot.cli import run
from dyg2t_robot.options import Config, Device

if TYPE_CHECKING:
    from dyg2t_robot.viewer.page import Page
else:
    Page = Any


def view(
    path: Positional[Path],
    model: str | None = None,
    port: int = 0,
    object: Annotated[str | None, arg(metavar="rope|cloth|toy")] = None,
    config: Config = None,
    device: Device = None,
    wait: Suppress[bool] = True,
) -> Page:
    """Show an episode, a run or a goal in the browser, until Ctrl-C. Open the address that this prints.

    Args:
        path: An episode, a dataset, a track file (.npz), a run or a goal's file.
        model: A folder that `train` wrote, or bundled:OBJECT. Default: the run's, else the bundled one.
        port: The port on 127.0.0.1. 0 takes any free one.
        object: What a track file or a goal shows. Default: what was recorded, else rope.
        wait: From Python, False returns once the model is loaded, and the page stays open.

    Returns:
        The page, with its `address`. Call `close()` on it, or use it in a `with` block.
    """
    from dyg2t_robot.console import say
    from dyg2t_robot.viewer.page import Page
    from dyg2t_robot.viewer.sources import Source

    page = Page(Source(Path(path), object, config).timelines(), port)
    try:
        say(f"Open {page.address}")
        page.load_model(model, device)
        while wait:
            time.sleep(3600)
    except BaseException:
        page.close()
        raise
    return page


if __name__ == "__main__":
    sys.exit(run(view))
