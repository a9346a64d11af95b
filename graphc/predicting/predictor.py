"""Predictions as CSV, for one file or for many at once."""

import io
import pickle
import tempfile
import threading
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from graphc.predicting.explainer import Explainer
from graphc.predicting.intervals import bounds_of
from graphc.programs import Outputs
from graphc.state import ModelState
from graphc.state.serialization import from_pickled, to_pickled
from graphc_runtime.data import DataSplit, spread_key, write_predictions
from graphc_runtime.data.outputs import bound_key
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.system.files import replace_contents, replacing

if TYPE_CHECKING:
    from graphc.workers import Workers


@dataclass(frozen=True)
class Predictor:
    state: ModelState
    keep: Sequence[str] = ()
    loss: bool = False
    horizon: int | None = None
    device: str = "cpu"
    explain: bool = False
    interval: float | None = None

    def write(self, source: Path, file: TextIO) -> int:
        """Returns the number of rows."""
        programs = self.state.programs.on(self.device)
        losses = programs.row_losses if self.loss else None
        explain = Explainer(self.state, self.device) if self.explain else None
        return write_predictions(
            file,
            programs.preprocessing,
            source,
            self._predict,
            keep=self.keep,
            losses=losses,
            explain=explain,
            horizon=self.horizon,
            interval=self.interval,
        )

    def save(self, source: Path, output: Path) -> int:
        with replacing(output) as file:
            text = io.TextIOWrapper(file, encoding="utf-8", newline="", write_through=True)
            try:
                return self.write(source, text)
            finally:
                text.detach()

    def save_each(self, outputs: dict[Path, Path], workers: Workers) -> Iterator[tuple[Path, int | BaseException]]:
        """Each source as it finishes, with its number of rows or what went wrong."""
        threads = 1 if len(outputs) > 1 else self.state.config.threads
        options = [getattr(self, each.name) for each in fields(self)[1:]]
        packed = pickle.dumps((to_pickled(self.state), threads, *options))

        def submit(executor: Executor, source: Path) -> Future[_Written]:
            if workers.shares_files:
                return executor.submit(_predict_on_worker, packed, source, None, outputs[source])
            contents = source.read_bytes() if source.is_file() else None  # it may be a built-in data set's name
            return executor.submit(_predict_on_worker, packed, source, contents, None)

        for source, future in workers.run(submit, deque(outputs)):
            if error := future.exception():
                yield source, error
                continue
            written = future.result()
            for message in written.warnings:
                warnings.warn(message, GraphcWarning, stacklevel=2)
            if written.csv is not None:
                replace_contents(outputs[source], written.csv.encode())
            yield source, written.rows

    def _predict(self, split: DataSplit) -> Outputs:
        programs = self.state.programs.on(self.device)
        is_of_seeds = self.state.members and "members" not in self.state.config.section
        spreads = programs.spread(split, decoded=False) if is_of_seeds else {}
        outputs = programs.predict(split, decoded=False)
        if self.interval is not None and not programs.preprocessing.forecaster:
            for name, (lower, upper) in bounds_of(self.state, outputs, self.interval).items():
                outputs |= {bound_key("lower", name): lower, bound_key("upper", name): upper}
        return outputs | {spread_key(name): spread for name, spread in spreads.items()}


@dataclass(frozen=True)
class _Written:
    rows: int
    csv: str | None
    warnings: list[str]


def _predict_on_worker(packed: bytes, source: Path, contents: bytes | None, output: Path | None) -> _Written:
    """A worker that cannot see the caller's files gets the source's `contents` and no `output`, and returns the CSV."""
    text = io.StringIO(newline="")
    with tempfile.TemporaryDirectory() as folder, _warnings_lock, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GraphcWarning)
        copy = source if contents is None else Path(folder, source.name)
        if contents is not None:
            copy.write_bytes(contents)
        try:
            predictor = _unpacked(packed)
            rows = predictor.save(copy, output) if output else predictor.write(copy, text)
        except GraphcError as error:
            raise GraphcError(str(error).replace(str(copy), str(source))) from None
    messages = [str(each.message).replace(str(copy), str(source)) for each in caught]
    return _Written(rows, None if output else text.getvalue(), messages)


_warnings_lock = threading.Lock()
"""The filters of warnings belong to the whole process, so only one of a worker's threads may catch them."""


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Predictor:
    """Cached, so that a worker loads the model once for all its files."""
    model, threads, *options = pickle.loads(packed)
    state = from_pickled(model)
    return Predictor(replace(state, config=replace(state.config, threads=threads)), *options)
