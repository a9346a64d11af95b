"""What the handler asks of a place that keeps the scores of runs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from graphc_runtime.trainer.loop import Scores

type Ending = Literal["FINISHED", "FAILED", "KILLED"]


class Epoch(NamedTuple):
    number: int
    time: float
    scores: Scores


class Tracker(Protocol):
    def open(self, earlier: str | None) -> str:
        """Continues the log with the id `earlier` if it is here, and otherwise starts one. Returns its id."""

    def last_epoch(self) -> int:
        """The latest that the log holds, or 0."""

    def write(self, epochs: Sequence[Epoch]) -> None: ...

    def close(self, ending: Ending) -> None: ...
