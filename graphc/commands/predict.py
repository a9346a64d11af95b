from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import Annotated, TextIO

import typer

from graphc.commands.options import DataPath, ModelPath
from graphc.terminal import say
from graphc_runtime.errors import GraphcError


def predict(
    model: ModelPath,
    data: DataPath,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the CSV here, not to stdout.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy a column of the data. Repeatable.")
    ] = None,
    loss: Annotated[bool, typer.Option("--loss", help="Add each row's loss; the data needs its target.")] = False,
    horizon: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Forecast the N rows that follow a series.")
    ] = None,
) -> None:
    """Write a model's predictions as CSV: a row for each row of the data, in order."""
    from graphc.state import read_model
    from graphc_runtime.data import write_predictions
    from graphc_runtime.files import replacing

    state = read_model(model)
    programs, settings = state.programs, state.settings

    def write(file: TextIO) -> int:
        return write_predictions(
            file,
            programs.preprocessing,
            data,
            lambda split: programs.predict(split, settings, decoded=False),
            keep=keep or (),
            losses=(lambda split: programs.row_losses(split, settings)) if loss else None,
            horizon=horizon,
        )

    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # the same bytes as with -o
        write(sys.stdout)
        return
    for source in (model, data):
        if output.exists() and source.exists() and output.samefile(source):
            raise GraphcError(f"the predictions would replace {source}; choose another name for -o")
    if output.suffix.lower() in (".parquet", ".xlsx", ".npy", ".npz", ".json", ".gz", ".tsv", ".safetensors"):
        raise GraphcError(f"predictions are written as CSV, which {output} would misname; end it in .csv")
    with replacing(output) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="", write_through=True)
        try:
            rows = write(text)
        finally:
            text.detach()
    say(f"wrote {rows:,} row{'s' * (rows != 1)} to {output}")
