from pathlib import Path
from typing import Annotated

import typer

from graphc.commands.options import AsJson, Overrides, print_json
from graphc.terminal import complain
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import printable


def check(
    specs: Annotated[list[Path], typer.Argument(metavar="SPEC...", help="Specs, or models.", show_default=False)],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Report every error and warning in specs, without compiling."""
    from graphc.commands.reading import read_spec
    from graphc.commands.train_checks import check_losses_and_metrics
    from graphc_compiler.diagnostics import SourceFile, Span, error, in_order, render
    from graphc_compiler.spec import SpecError
    from graphc_compiler.spec.lints import lint
    from graphc_runtime.wording import counted

    everything = []
    for path in specs:
        try:
            spec = read_spec(path, overrides or ())
            found = in_order([*check_losses_and_metrics(spec), *lint(spec)])
        except SpecError as failure:
            found = failure.diagnostics
        except GraphcError as failure:  # as of a damaged model file, which should not hide the files after it
            found = [error("unreadable", str(failure), Span(SourceFile(str(path))))]
        everything += found
        if not as_json:
            if found:
                complain(found[0].severity, render(found) + "\n")
            errors = sum(each.severity == "error" for each in found)
            verdict = (
                counted(errors, "error") if errors else f"ok, with {counted(len(found), 'warning')}" if found else "ok"
            )
            print(f"{printable(str(path))}: {verdict}", flush=True)
    valid = all(found.severity == "warning" for found in everything)
    if as_json:
        print_json({"valid": valid, "diagnostics": [found.to_json() for found in everything]})
    if not valid:
        raise typer.Exit(1)
