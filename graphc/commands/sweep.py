import time
from typing import Annotated

import typer

from graphc.commands.options import (
    AsJson,
    ModelOutput,
    OtherData,
    Overrides,
    Scheduler,
    SpecPath,
    WorkerCount,
    print_json,
    print_scores,
    require_assignments,
)
from graphc.terminal import say
from graphc_runtime.wording import printable


def sweep(
    spec: SpecPath,
    over: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B,...", help="Try each value for a key. Repeat it for a grid.", callback=require_assignments
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, help="Train with N seeds, and save an ensemble.")] = 1,
    folds: Annotated[int | None, typer.Option(metavar="K", min=2, help="Score by K-fold cross-validation.")] = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Draw N settings from the spec's `search` section.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="SCORE", help="Rank by this.  [default: the first metric]")] = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    data: OtherData = None,
    output: ModelOutput = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Train many models, rank them, and save the best: grids, ensembles, cross-validation and search."""
    from graphc import sweeping
    from graphc.commands.destination import reserved
    from graphc.model import Model
    from graphc.state.serialization import load_state
    from graphc.sweeping.choices import parse_grid

    started = time.perf_counter()
    state = load_state(spec, overrides or ())
    with reserved(output, state, data) as destination:
        folder = destination.beside(".sweep")
        try:
            result = sweeping.sweep(
                Model(state),
                data,
                over=parse_grid(over or ()),
                seeds=seeds,
                folds=folds,
                trials=trials,
                by=by,
                workers=workers,
                scheduler=scheduler,
                folder=folder,
            )
        except KeyboardInterrupt:
            command = "the same command" + f" with `-o {destination.path}`" * (destination.option != output)
            say("\ninterrupted" + f"; {command} goes on from the trials that have finished" * bool(folder))
            raise
        result.best.save(destination.after_backup())
    path, results, seconds = destination.path, folder and folder / "results.json", time.perf_counter() - started
    if as_json:
        print_json({"model": str(path), "results": results and str(results), "seconds": seconds, **result.to_json()})
        return
    print(result.table() + "\n")
    if result.test:
        print_scores({"test": result.test})
    what = f"an ensemble of {seeds:,}" if seeds > 1 else "the best model"
    also = f", and the results as {results}," if results else ""
    print(printable(f"saved {what} as {path}{also} after {seconds:.2f} s"))
