"""Predictions as CSV, for one file or for many at once."""

import io
import pickle
import tempfile
import threading
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from graphc.core.programs import Outputs
from graphc.core.settings import Settings
from graphc.core.state import State
from graphc_runtime.data import DataSplit, spread_key, write_predictions
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.system.files import replacing

if TYPE_CHECKING:
    from graphc.workers import Workers


@dataclass(frozen=True)
class Predictor:
    state: State
    keep: Sequence[str] = ()
    loss: bool = False
    horizon: int | None = None

    def write(self, source: Path, file: TextIO) -> int:
        """Returns the number of rows."""
        programs, settings = self.state.programs, self.state.settings
        losses = (lambda split: programs.row_losses(split, settings)) if self.loss else None
        return write_predictions(
            file, programs.preprocessing, source, self._predict, keep=self.keep, losses=losses, horizon=self.horizon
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
        state = self.state
        if len(outputs) > 1:
            state = replace(state, settings=Settings(state.spec, {**state.settings.section, "threads": 1}))
        packed = pickle.dumps(replace(self, state=state))

        def submit(executor: Executor, source: Path) -> Future[_Answer]:
            if workers.shares_files or not source.is_file():  # or it is a data set's name
                return executor.submit(_answer, packed, source, None, outputs[source] if workers.shares_files else None)
            return executor.submit(_answer, packed, source, source.read_bytes(), None)

        for source, future in workers.run(submit, deque(outputs)):
            if error := future.exception():
                yield source, error
                continue
            answer = future.result()
            for message in answer.warnings:
                warnings.warn(message, GraphcWarning, stacklevel=2)
            if answer.csv is not None:
                with replacing(outputs[source]) as file:
                    file.write(answer.csv.encode())
            yield source, answer.rows

    def _predict(self, split: DataSplit) -> Outputs:
        programs, settings = self.state.programs, self.state.settings
        spreads = programs.spread(split, settings, decoded=False) if self.state.members else {}
        outputs = programs.predict(split, settings, decoded=False)
        return outputs | {spread_key(name): spread for name, spread in spreads.items()}


@dataclass(frozen=True)
class _Answer:
    rows: int
    csv: str | None
    warnings: list[str]


def _answer(packed: bytes, source: Path, contents: bytes | None, output: Path | None) -> _Answer:
    """On a worker. One that cannot see the caller's files is given the `contents`, and has no `output` to write."""
    text = io.StringIO(newline="")
    with tempfile.TemporaryDirectory() as folder, _catching, warnings.catch_warnings(record=True) as caught:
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
    return _Answer(rows, None if output else text.getvalue(), messages)


_catching = threading.Lock()
"""The filters of warnings belong to the whole process, so a worker's threads take turns."""


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Predictor:
    predictor: Predictor = pickle.loads(packed)
    return predictor
