from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from graphc.commands.options import AsJson, Overrides, print_json
from graphc.terminal import complain, printable


def check(
    specs: Annotated[list[Path], typer.Argument(metavar="SPEC...", help="Specs, or models.", show_default=False)],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Report every error and warning in specs, without compiling."""
    from graphc.commands.reading import read_spec
    from graphc.misfits import misfits
    from graphc_compiler.spec import SpecError
    from graphc_compiler.spec.diagnostics import render
    from graphc_compiler.spec.lints import lint
    from graphc_compiler.text import count

    everything, valid = [], True
    for path in specs:
        try:
            spec = read_spec(path, overrides or ())
            if found := misfits(spec):
                raise SpecError(*found)
            found = lint(spec)
            verdict = f"ok, with {count(len(found), 'warning')}" if found else "ok"
        except SpecError as failure:
            found, valid = failure.diagnostics, False
            verdict = count(len(found), "error")
        everything += found
        if not as_json:
            if found:
                complain(found[0].severity, render(found) + "\n")
            print(f"{printable(str(path))}: {verdict}", flush=True)
    if as_json:
        print_json({"valid": valid, "diagnostics": [found.to_json() for found in everything]})
    if not valid:
        raise typer.Exit(1)
