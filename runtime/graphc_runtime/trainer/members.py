"""Trains the members of an ensemble side by side, so that the loop and its handlers see one model."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.execution.batches import Batches, Executable, Result, combine
from graphc_runtime.execution.store import Store
from graphc_runtime.system.interrupts import deferred_interrupt
from graphc_runtime.trainer.loop import TrainingRun
from graphc_runtime.typing import Arrays


@dataclass(frozen=True)
class Member:
    """Its stores are parts of the run's."""

    program: Executable
    batches: Batches
    weights: Store
    moments: Store


class Members:
    """An Executable whose step is a step of every member, each on its own rows. Totals are added up over them."""

    def __init__(self, members: Sequence[Member], threads: int) -> None:
        self.members, self._threads = members, min(threads, len(members))
        self.run, self.rows_of = members[0].program.run, members[0].program.rows_of
        self.last_to_fail = members[0]
        self._map: Callable[..., Iterator[Result]] = map

    @contextmanager
    def resident(self) -> Iterator[None]:
        with ExitStack() as stack:
            for member in self.members:
                stack.enter_context(member.program.resident())
            if self._threads > 1:  # native calls release the GIL
                self._map = stack.enter_context(ThreadPoolExecutor(self._threads)).map
                stack.callback(setattr, self, "_map", map)
            yield

    @staticmethod
    def alone(run: TrainingRun, member: Member) -> TrainingRun:
        """The run as one member sees it."""
        optimizer = replace(run.optimizer, moments=member.moments)
        return replace(run, program=member.program, weights=member.weights, optimizer=optimizer, batches=member.batches)

    def train(self, data: Arrays, batches: Batches, first_step: int, rates: NDArray[np.float32]) -> Result:
        def steps(member: Member) -> Result:
            return member.program.train(data, member.batches, first_step, rates)

        results = [steps(self.members[0])] if not first_step else []  # Ctrl-C may stop its compiling
        with deferred_interrupt():  # so that no member is left a call behind
            results += self._map(steps, self.members[len(results) :])
        for member, result in zip(self.members, results, strict=True):
            if not result.finite:
                self.last_to_fail = member
        return replace(combine(results), steps=len(rates))
