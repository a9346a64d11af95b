"""graphc: a compiler for neural networks.

Names are imported when first used, so that a command pays only for what it needs.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

from graphc.version import __version__ as __version__
from graphc_runtime.errors import GraphcError as GraphcError
from graphc_runtime.errors import GraphcWarning as GraphcWarning

_PUBLIC_MODULES = ["graphc.layers", "graphc.optimizers", "graphc.model", "graphc.sweeping"]
"""Each lists its public names in `__all__`."""

if TYPE_CHECKING:
    from graphc.layers import *  # noqa: F403
    from graphc.model import *  # noqa: F403
    from graphc.optimizers import *  # noqa: F403
    from graphc.sweeping import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name.isidentifier() and not name.startswith("_"):
        if importlib.util.find_spec(f"graphc.{name}"):
            return importlib.import_module(f"graphc.{name}")
        for module in map(importlib.import_module, _PUBLIC_MODULES):
            if name in module.__all__:
                return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'graphc' has no attribute {name!r}{_hint(name) if name[:1].isupper() else ''}")


def _hint(name: str) -> str:
    """Python itself suggests near spellings, but not the layer that Keras or PyTorch calls by this name."""
    from graphc.layers import layer
    from graphc_compiler.hints import nearest

    kind = nearest(name, layer.kinds)
    return f"; the nearest layer is `{layer.kinds[kind].__name__}`" if kind else ""


def __dir__() -> list[str]:
    names = [name for module in map(importlib.import_module, _PUBLIC_MODULES) for name in module.__all__]
    return sorted([*names, "GraphcError", "GraphcWarning", "__version__"])
