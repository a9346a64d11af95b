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
    from graphc.exporting.onnx_file import serialize, write
    from graphc.state.serialization import read_model
    from graphc_runtime.system.files import check_not_among

    state, path = read_model(model), output or model.with_suffix(".onnx")
    check_not_among([path], state.data_files())
    write(path, serialize(state), chosen=bool(output))
    say(f"wrote {path}")
