from pathlib import Path
from typing import Annotated

import typer

from graphc.commands.options import ModelPath
from graphc.terminal import say


def export(
    model: ModelPath,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write it.  [default: MODEL, ending in .onnx]"),
    ] = None,
) -> None:
    """Write a model as ONNX, for other runtimes. Scaling is inside it, and labels are in its metadata."""
    from graphc.core.state import read_model
    from graphc.export import serialize, write

    contents = serialize(read_model(model))
    path = output or model.with_suffix(".onnx")
    write(path, contents, chosen=bool(output))
    say(f"wrote {path}")
