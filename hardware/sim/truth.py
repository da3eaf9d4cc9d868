"""The simulator's true state. It is for scoring, and nothing that decides may read it."""

from typing import TYPE_CHECKING

from hardware.settings import Points

if TYPE_CHECKING:
    from hardware.sim.world import World


class Truth:
    def __init__(self, world: "World") -> None:
        self._world = world
        self.layout = world.layout

    def vertices(self) -> Points:
        return self._world.earlier(0.0)[0]

    def surface(self, count: int) -> Points:
        """Material points spread evenly over the object now: the same ones for the same `count`."""
        return self.layout.specimen.surface(self.vertices(), count)
