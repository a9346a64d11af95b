import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from graphc.commands.options import Device, ModelPath, OnDevice, Scheduler, WorkerCount
from graphc.terminal import complain, say
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted


def predict(
    model: ModelPath,
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA...", help="Tables, or files of arrays.", show_default=False)
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the CSV here, not to stdout. For several files, a folder."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy a column of the data. Repeatable.")
    ] = None,
    loss: Annotated[bool, typer.Option("--loss", help="Add each row's loss; the data needs its target.")] = False,
    horizon: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Forecast the N rows that follow a series.")
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Add `lower` and `upper`, between which this share of new rows fall."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add a base and each column's share, which add up to the prediction.")
    ] = False,
    device: OnDevice = Device.cpu,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a model's predictions as CSV: a row for each row of the data, in order."""
    from graphc.predicting.output_paths import outputs_for
    from graphc.predicting.predictor import Predictor
    from graphc.state.serialization import read_model

    predictor = Predictor(read_model(model), keep or (), loss, horizon, device.value, explain, interval)
    if output is None and (len(data) > 1 or scheduler):
        raise typer.BadParameter("several files, or a scheduler, need a folder to write to", param_hint="-o")
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # the same bytes as with -o
        predictor.write(data[0], sys.stdout)
        return
    outputs = outputs_for(data, output, model, predictor.state, predictor.keep)
    if len(data) == 1 and not scheduler:
        _report(predictor.save(data[0], outputs[data[0]]), outputs[data[0]])
        return

    from graphc.workers import open_workers

    failures = 0
    with open_workers(workers, scheduler, uses_xla=device != Device.cpu) as pool:
        for source, rows in predictor.save_each(outputs, pool):
            if isinstance(rows, int):
                _report(rows, outputs[source])
            else:
                failures += 1
                complain("error", str(rows) if str(source) in str(rows) else f"{source}: {rows}")
    if failures:
        raise GraphcError(f"no predictions were written for {failures:,} of the {len(outputs):,} files")


def _report(rows: int, output: Path) -> None:
    say(f"wrote {counted(rows, 'row')} to {output}")
