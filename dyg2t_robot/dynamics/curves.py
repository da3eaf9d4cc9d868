"""Training curves, as TensorBoard reads them."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

Plot = Callable[[int, dict[str, float]], None]


@contextmanager
def curves(folder: Path) -> Iterator[Plot]:
    """Writes in the caller's thread, so that a full disk is the caller's error."""
    folder.mkdir(exist_ok=True)
    with closing(EventsWriter(str(folder.resolve() / "events"))) as writer:

        def plot(step: int, values: dict[str, float]) -> None:
            for name, value in values.items():
                writer.write_event(Event(wall_time=time.time(), step=step, summary=scalar(name, value)))
            writer.flush()

        yield plot
