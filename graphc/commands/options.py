"""Arguments and options that several commands share."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer


def _assignments(values: list[str] | None) -> list[str] | None:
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
        callback=_assignments,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def print_json(result: object) -> None:
    """NaN and infinity, which JSON lacks, become null."""
    print(json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None), indent=2))
