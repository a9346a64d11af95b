import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from graphc.commands.options import ModelPath, Scheduler, WorkerCount
from graphc.terminal import complain, say
from graphc_runtime.errors import GraphcError

_OTHER_FORMATS = (".parquet", ".xlsx", ".npy", ".npz", ".json", ".gz", ".tsv", ".safetensors", ".yaml", ".yml")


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
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a model's predictions as CSV: a row for each row of the data, in order."""
    from graphc.core.state import read_model
    from graphc.tools.predicting import Predictor

    predictor = Predictor(read_model(model), keep or (), loss, horizon)
    if output is None and (len(data) > 1 or scheduler):
        raise typer.BadParameter("several files, or a scheduler, need a folder to write to", param_hint="-o")
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # the same bytes as with -o
        predictor.write(data[0], sys.stdout)
        return
    outputs = _outputs(data, output, precious=[model, *data, *_learned_from(predictor.state.spec.data, model)])
    if len(data) == 1 and not scheduler:
        _report(predictor.save(data[0], outputs[data[0]]), outputs[data[0]])
        return

    from graphc.workers import hired

    failures = 0
    with hired(workers, scheduler) as pool:
        for source, rows in predictor.save_each(outputs, pool):
            if isinstance(rows, int):
                _report(rows, outputs[source])
            else:
                failures += 1
                complain("error", str(rows) if str(source) in str(rows) else f"{source}: {rows}")
    if failures:
        raise GraphcError(f"no predictions were written for {failures:,} of the {len(outputs):,} files")


def _learned_from(section: Mapping[str, Any], model: Path) -> list[Path]:
    """Where the model's data may be. It does not record the folder of its spec."""
    names = [name for key in ("train", "validation", "test") if isinstance(name := section.get(key), str)]
    return [folder / name for folder in (Path(), model.parent) for name in names]


def _outputs(sources: list[Path], output: Path, precious: list[Path]) -> dict[Path, Path]:
    """The file for each source: `output` itself or, for several, one in that folder with the source's name."""
    outputs = {sources[0]: output}
    if len(sources) > 1:
        if output.suffix.lower() in (".csv", *_OTHER_FORMATS) or output.is_file():
            raise GraphcError(f"with several files, -o names a folder, and {output} is not one")
        outputs = {source: output / f"{Path(source.name.removesuffix('.gz')).stem}.csv" for source in sources}
    taken: dict[str, Path] = {}
    inputs = {_identity(path): path for path in precious if path.exists()}
    for source, path in outputs.items():
        if path.exists() and _identity(path) in inputs:
            raise GraphcError(f"the predictions would replace {inputs[_identity(path)]}; choose another name for -o")
        if (other := taken.setdefault(path.name.casefold(), source)) != source:
            raise GraphcError(f"the predictions for {other} and {source} would both be {path}; rename one")
    if output.suffix.lower() in _OTHER_FORMATS:
        raise GraphcError(f"predictions are written as CSV, which {output} would misname; end it in .csv")
    if len(sources) > 1:
        output.mkdir(exist_ok=True)
    return outputs


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _report(rows: int, output: Path) -> None:
    say(f"wrote {rows:,} row{'s' * (rows != 1)} to {output}")
