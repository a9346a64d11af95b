"""Where predictions may be written. They are CSV like most data, so a file's name cannot tell the two apart."""

import csv
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from graphc.state import ModelState
from graphc_runtime.errors import GraphcError
from graphc_runtime.system import files

_FILE_SUFFIXES = (".csv", ".parquet", ".xlsx", ".npy", ".npz", ".json", ".gz", ".tsv", ".safetensors", ".yaml", ".yml")
_PREDICTION = re.compile(r"(.+_)?prediction(_.+)?")
_LONGEST_HEADER = 2**26


def outputs_for(
    sources: Sequence[Path], output: Path, model: Path, state: ModelState, keep: Collection[str]
) -> dict[Path, Path]:
    """The file for each source: `output` itself or, for several, one in that folder with the source's name."""
    outputs = {sources[0]: output}
    if len(sources) > 1:
        if output.suffix.lower() in _FILE_SUFFIXES or output.is_file():
            raise GraphcError(f"with several files, -o names a folder, and {output} is not one")
        outputs = {source: output / f"{Path(source.name.removesuffix('.gz')).stem}.csv" for source in sources}
    files.check_not_among(outputs.values(), [model, *sources, *state.data_files()])
    taken: dict[str, Path] = {}
    for source, path in outputs.items():
        if (other := taken.setdefault(path.name.casefold(), source)) != source:
            raise GraphcError(f"the predictions for {other} and {source} would both be {path}; rename one")
        if path.is_file() and _may_be_data(path, state, keep):
            raise GraphcError(
                f"the predictions would replace {path}, which may be data: it does not hold earlier predictions alone\n"
                "help: choose another name for -o, or remove the file"
            )
        files.check_suffix(path, "predictions are CSV", (".csv", ".txt", ""))
    if len(sources) > 1:
        output.mkdir(exist_ok=True)
    return outputs


def _may_be_data(path: Path, state: ModelState, keep: Collection[str]) -> bool:
    """Judges by the contents, since the data may have moved after training, or have been given as a frame."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        header, has_rows = file.readline(_LONGEST_HEADER).rstrip("\r\n"), bool(file.read(1))
    if not has_rows:
        return not header.isprintable()
    try:
        columns = set(next(csv.reader([header]), []))
    except csv.Error:
        return True
    if not any(map(_PREDICTION.fullmatch, columns)):
        return True
    # A file of predictions that also kept all the data's columns may itself have been used for training.
    preprocessing = state.programs.preprocessing
    own = {*preprocessing.columns, *(name for target in preprocessing.targets.values() for name in target.columns)}
    names = {state.provenance.get("data"), *(each.name for each in state.data_files())}
    return bool(own) and own <= columns and (path.resolve().name in names or not own <= set(keep))
