from pathlib import Path
from typing import Annotated

import typer

from graphc.commands.options import ModelPath, Overrides
from graphc.terminal import say


def report(
    model: ModelPath,
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="Rows with targets, to judge the model on.", show_default=False),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write it; by default, MODEL.report.html."),
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Write a web page of a model's graph, its learning curves and, given data, its mistakes."""
    from graphc.state.serialization import read_model

    state = read_model(model, overrides or ())
    from graphc.visual.report import check_destination, render
    from graphc_runtime.system.files import replace_contents

    output = output or model.with_suffix(".report.html")
    check_destination(output, [model, data, *state.data_files()])
    replace_contents(output, render(state, data).encode())
    say(f"wrote {output}")
