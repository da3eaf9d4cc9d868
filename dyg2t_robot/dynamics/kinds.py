"""The kinds of model by name. A stored model names its kind, and so only code that is installed runs."""

from importlib.metadata import entry_points

from dyg2t_robot.dynamics.gnn import Gnn
from dyg2t_robot.dynamics.network import DyG2T
from dyg2t_robot.dynamics.rollouts import Network
from dyg2t_robot.errors import BadInput

_GROUP = "dyg2t_robot.models"
_OURS: dict[str, type[Network]] = {"dyg2t": DyG2T, "gnn": Gnn}
_registered: dict[str, type[Network]] = {}


def register(kind: str, network: type[Network]) -> None:
    """Let this program's commands train and load models of your own kind."""
    if kind in _OURS:
        raise BadInput(f"the kind {kind} is built in; choose another name")
    _registered[kind] = network


def network_class(kind: str) -> type[Network]:
    if kind in (known := _registered | _OURS):
        return known[kind]
    installed = entry_points(group=_GROUP)
    if kind not in installed.names:
        kinds = ", ".join(sorted({*known, *installed.names}))
        raise BadInput(
            f"there is no kind of model {kind!r}; the kinds are {kinds}. "
            "One of your own must be registered or installed first"
        )
    return installed[kind].load()
