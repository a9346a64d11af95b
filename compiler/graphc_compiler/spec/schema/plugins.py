"""Finds the layers, losses and so on that other installed packages define."""

import sys
from functools import cache
from importlib import import_module

from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import quoted

PLUGINS = "graphc.plugins"
"""The entry point group of modules that define layers, losses and so on."""


def how_to_register(noun: str, kind: str) -> str:
    owner = "graphc." if noun in ("layer", "activation", "loss") else ""
    return (
        f'in Python, import the module that defines it with `@{owner}{noun}("{kind}")` before loading the model; '
        f"for the commands, install a package that names that module as a `{PLUGINS}` entry point"
    )


def load_plugins() -> None:
    _load_plugins_on(tuple(sys.path))


@cache
def _load_plugins_on(path: tuple[str, ...]) -> None:
    from importlib.metadata import entry_points  # slow, so only a kind that is not built in gets here

    for entry in entry_points(group=PLUGINS):
        try:
            import_module(entry.module)
        except Exception as failure:
            raise GraphcError(f"the plugin {quoted(entry.value)} failed to load: {failure!r}") from failure
