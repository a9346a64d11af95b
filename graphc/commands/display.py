from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from graphc.commands.options import AsJson, Overrides


class Format(StrEnum):
    TABLE = "table"
    MERMAID = "mermaid"
    DOT = "dot"
    SVG = "svg"
    JSON = "json"


def display(
    path: Annotated[
        Path, typer.Argument(metavar="SPEC_OR_MODEL", help="A spec, or a trained model.", show_default=False)
    ],
    view: Annotated[Format, typer.Option("--format", help="How to show it.", case_sensitive=False)] = Format.TABLE,
    batch: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=2**31 - 1, help="The batch size to assume.")
    ] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show a network's layers, shapes, parameters, FLOPs and memory."""
    from graphc.commands.reading import read_spec
    from graphc.visual import svg
    from graphc_compiler.display import dot, mermaid, table, to_json

    spec = read_spec(path, overrides or ())
    views = {Format.TABLE: table, Format.MERMAID: mermaid, Format.DOT: dot, Format.SVG: svg, Format.JSON: to_json}
    print(views[Format.JSON if as_json else view](spec, batch))
