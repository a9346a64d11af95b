import os
from pathlib import Path
from typing import Annotated

import typer

from graphc.commands.options import Overrides
from graphc.terminal import say
from graphc_runtime.errors import GraphcError


def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table, or iris or penguins.", show_default=False)],
    target: Annotated[list[str], typer.Option(metavar="COLUMN", help="The column to predict. Repeatable.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="SPEC", help="Where to write it.  [default: stdout]")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace SPEC if it exists.")] = False,
    overrides: Overrides = None,
) -> None:
    """Write a spec that trains well on a table. Say more of the data with --set, as in data.missing=-999."""
    import shlex

    from graphc.recipes import series, tables
    from graphc_compiler.spec import parse_spec
    from graphc_runtime.data import datasets
    from graphc_runtime.data.survey import survey
    from graphc_runtime.storage.model_file import is_model_file
    from graphc_runtime.system import files
    from graphc_runtime.wording import listed, shown

    if others := [override for override in overrides or () if not override.startswith("data.")]:
        raise GraphcError(f"`init` can set only keys of `data`; edit the spec, or give `train` --set {others[0]}")
    if output:
        files.check_not_among([output], [data])
        if output.is_file() and is_model_file(output):
            raise GraphcError(f"{output} is a model, so it will not be replaced by a spec; choose another name for -o")
        files.check_suffix(output, "a spec is YAML", (".yaml", ".yml", ""))
    stated = parse_spec({"nodes": [{"input": "features"}, {"dense": "auto"}]}, "--set", overrides or ()).data
    is_named = str(data) in datasets.TABLES and not data.exists()
    source = {"dataset": str(data)} if is_named else {"train": _seen_from(output.parent if output else Path(), data)}
    section = source | {"target": target[0] if len(target) == 1 else target} | stated | source
    name, path = (output or data).name.partition(".")[0] or "model", None if is_named else data
    if series.is_series(section):
        found = series.series_survey(section, path)
        spec = series.series_spec(name, section, found)
    else:
        found = survey(tables.DEFAULT_ENCODING | section, path)
        spec = tables.table_spec(name, section, found)

    if output and output.is_file() and output.read_bytes() not in (b"", spec.encode()) and not force:
        raise GraphcError(f"{output} exists; choose another name for -o, or replace it with --force")
    for line in found.summary:
        say(line)
    if found.is_task_in_doubt:
        other = "classification" if found.target.task == "regression" else "regression"
        say(f"note: the target is a few whole numbers; for {other}, run this with --set data.task={other}")
    for marker, columns in found.markers.items():
        say(f"note: {marker} may mark a missing value in {listed(columns, 3)}; if so, list it under `data.missing`")
    if found.subject:
        say(
            f"note: {shown(found.subject)} repeats, so held-out rows will share its values with training; to score on "
            f"new ones, run this with --set {shlex.quote(f'data.group={shown(found.subject)}')}"
        )
    if output:
        files.replace_contents(output, spec.encode())
        say(f"wrote {output}; to train it:\n  {shlex.join(['graphc', 'train', str(output)])}")
    else:
        print(spec, end="")


def _seen_from(folder: Path, path: Path) -> str:
    """An absolute path stays as it is, and a relative one still holds if the spec and its data move together."""
    if path.is_absolute():
        return path.as_posix()
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
