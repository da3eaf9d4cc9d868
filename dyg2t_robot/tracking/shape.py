"""What the loops know of the object, whatever its kind."""

from typing import Protocol

from hardware.settings import Points


class Shape(Protocol):
    @property
    def nodes_m(self) -> Points:
        """The control nodes, with fixed identities."""

    @property
    def at_rest(self) -> "Shape":
        """The same object, with its parts clear of each other."""

    def surface(self, count: int) -> Points:
        """Material points over the whole surface, unseen parts included: the same ones for the same count."""

    @property
    def size(self) -> str:
        """For people to read."""
