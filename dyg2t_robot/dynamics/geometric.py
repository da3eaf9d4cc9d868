"""torch-geometric's layers. Importing them takes seconds, so only the models that need them do."""

from types import SimpleNamespace
from typing import Any, get_type_hints
from unittest.mock import patch

import torch

# Its import compiles two classes that we do not use with `torch.jit.script`, which torch 2.16 has removed.
with patch.object(torch.jit, "script", lambda given: given, create=True):
    from torch_geometric import inspector
    from torch_geometric.nn import MessagePassing, TransformerConv

__all__ = ["MessagePassing", "TransformerConv"]


def _hinted(hint: Any, names: dict[str, Any]) -> Any:
    return get_type_hints(SimpleNamespace(__annotations__={"value": hint}), names)["value"]


# Its own calls a private function of `typing` in a way that Python 3.15 refuses.
inspector.eval_type = _hinted
