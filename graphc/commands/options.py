"""The arguments, options and forms of output that several commands share."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from graphc.terminal import as_json
from graphc_runtime.wording import text_table


def require_assignments(values: list[str] | None) -> list[str] | None:
    for value in values or []:
        if "=" not in value:
            raise typer.BadParameter(f"expected KEY=VALUE, as in train.epochs=3, but got {value!r}")
    return values


SpecPath = Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML spec.", show_default=False)]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A trained model's file.", show_default=False)]
DataPath = Annotated[Path, typer.Argument(metavar="DATA", help="A table, or a file of arrays.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a key of the spec, as in train.epochs=3 or nodes.dense_0.units=64. Repeatable.",
        callback=require_assignments,
    ),
]
OtherData = Annotated[
    Path | None, typer.Option("--data", metavar="PATH", help="Train on this, not on the spec's source.")
]
ModelOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.  [default: NAME.safetensors]"),
]
WorkerCount = Annotated[
    int | None, typer.Option("--workers", metavar="N", min=1, help="Processes to use.  [default: one for each core]")
]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster that has this scheduler.")
]
Device = StrEnum("Device", ["cpu", "gpu", "xla"])
OnDevice = Annotated[Device, typer.Option("--device", help="Where to run the model, as with `train.device`.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def print_scores(by_part: Mapping[str, Mapping[str, float]]) -> None:
    """A table with a row for each part of the data."""
    names = list(next(iter(by_part.values())))
    print(
        text_table(
            [["", *names], *([part, *(scores.get(name, "") for name in names)] for part, scores in by_part.items())]
        )
    )


def print_json(result: object) -> None:
    print(as_json(result, indent=2))
