"""What the command line asks for."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks.contenders import CONTENDERS


@dataclass
class Plan:
    only: Sequence[str]
    contenders: Sequence[str]
    tasks: Sequence[str]
    rounds: int
    sample: float
    seed: int
    failed: bool = field(default=False, init=False)

    def runs(self, contender: str) -> bool:
        """A baseline that is no contender, such as importing NumPy, always does."""
        return contender not in CONTENDERS or chosen(contender, self.contenders)

    def fail(self, message: str) -> None:
        self.failed = True
        print(message, file=sys.stderr)


def chosen(name: str, choice: Sequence[str]) -> bool:
    """An empty choice means everything."""
    return not choice or name in choice
