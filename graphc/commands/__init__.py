"""The command line. Each command is a function in the module of its name, and imports what it needs when it runs.

The other files serve several commands (options.py, reading.py, destination.py) or `check` (train_checks.py).
"""

import atexit
import gc
import importlib
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from graphc.terminal import complain
from graphc.version import __version__
from graphc_runtime.errors import GraphcError, InternalError

COMMANDS = [
    "init",
    "check",
    "display",
    "compile",
    "train",
    "sweep",
    "evaluate",
    "predict",
    "inspect",
    "report",
    "export",
    "profile",
    "schema",
]


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exits with 0, with 1 for bad input or a failed run, 2 for bad usage, or 130 after Ctrl-C."""
    gc.set_threshold(200_000)  # imports make many objects, and no garbage
    atexit.register(gc.freeze)  # collecting every module at exit takes a tenth of a short command's time
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no reason to fail
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain("warning", str(message))
        try:
            typer.main.get_command(application()).main(arguments, prog_name="graphc")
        except GraphcError as error:
            _fail(error)
        except OSError as error:
            complain("error", f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except MemoryError as error:
            complain("error", f"out of memory: {error}" if str(error) else "out of memory")
        except Exception as error:
            _fail(InternalError.of(error))
    sys.exit(1)


def _fail(error: GraphcError) -> None:
    if isinstance(error, InternalError) and os.environ.get("GRAPHC_TRACEBACK"):
        traceback.print_exc()
    complain("error", str(error))


def application() -> typer.Typer:
    # Help is plain text: importing rich to draw it would take longer than everything else.
    app = typer.Typer(
        no_args_is_help=True, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback()(_common_options)
    for name in COMMANDS:
        app.command(name)(getattr(importlib.import_module(f"{__name__}.{name}"), name))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"graphc {__version__}")
        raise typer.Exit


def _common_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """A compiler for neural networks: describe a model in YAML, and train it as vectorised CPU code."""
