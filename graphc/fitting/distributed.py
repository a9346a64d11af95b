"""Data-parallel training over MPI.

Rank 0 runs the usual loop with all its handlers, and the other ranks do as it says. So whatever depends on a clock, a
score or a file is decided once, and the ranks cannot fall out of step.
"""

import signal
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc.core.binding import parts_of
from graphc.core.programs import Programs, feed
from graphc.core.state import State
from graphc.engine import Engine
from graphc.extras import needs_extra
from graphc.fitting.fitting import Training
from graphc.fitting.identity import STRETCHES, digests
from graphc.terminal import complain
from graphc_compiler.ir import placeholder
from graphc_compiler.ir.elementwise import to_int
from graphc_compiler.objective import Objective
from graphc_runtime.data import DataSplit
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.batches import Batches, Executable, Result
from graphc_runtime.execution.store import Store
from graphc_runtime.storage import model_file
from graphc_runtime.system.cores import allowed_cores, share_of_cores
from graphc_runtime.trainer.loop import Learner, Scores, combine
from graphc_runtime.trainer.shares import Share
from graphc_runtime.typing import Arrays

with needs_extra("mpi", "`--distributed`"):
    try:
        from mpi4py import MPI
    except RuntimeError as error:
        advice = "help: load your cluster's MPI module, or on one machine `pip install mpich`"
        raise GraphcError(f"mpi4py finds no MPI library: {error}\n{advice}") from None


WORLD = MPI.COMM_WORLD
_FIRST_ROW = "first row"


@contextmanager
def joined(load: Callable[[], State], data: Path | None) -> Iterator[SharedTraining | None]:
    """On rank 0, the training. On any other, None, once rank 0 has no more work for it."""
    if WORLD.rank:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # rank 0 saves the run, and then dismisses the others
        warnings.simplefilter("ignore")
    with _ending_the_job():
        threads = _threads()
        try:
            training = SharedTraining(load(), data, threads)
            report: tuple[str | None, str | None] = None, training.outline()
        except GraphcError as error:
            report = str(error), None
        errors, outlines = zip(*WORLD.allgather(report), strict=True)
    if any(errors) or len(set(outlines)) > 1:
        if not WORLD.rank:
            raise GraphcError(_disagreement(errors, outlines))
        yield None
    elif WORLD.rank:
        with _ending_the_job():
            while order := WORLD.bcast(None):
                training.obey(*order)
        yield None
    else:
        try:
            yield training
        finally:
            WORLD.bcast(None)


def _disagreement(errors: tuple[str | None, ...], outlines: tuple[str | None, ...]) -> str:
    for rank, error in enumerate(errors):
        if error:
            return f"on rank {rank}: {error}" if rank else error
    rank = next(rank for rank, outline in enumerate(outlines) if outline != outlines[0])
    return f"rank {rank} has another spec or other data than rank 0; every rank needs the same files"


@contextmanager
def _ending_the_job() -> Iterator[None]:
    """Around work that other ranks wait for. If only this one stopped, they would wait for ever."""
    try:
        yield
    except KeyboardInterrupt:
        WORLD.Abort(130)
    except (GraphcError, OSError, MemoryError) as error:
        complain("error", f"on rank {WORLD.rank}: {error}")
        WORLD.Abort(1)
    except BaseException:
        traceback.print_exc()
        WORLD.Abort(1)


def _threads() -> int | None:
    """Ranks on one machine divide the cores that they have in common. A launcher may have given each its own."""
    own = allowed_cores()
    neighbours = WORLD.Split_type(MPI.COMM_TYPE_SHARED).allgather(own)
    return share_of_cores(own, neighbours) if len(neighbours) > 1 else None


class SharedTraining(Training):
    """Each rank has one. Rank 0's is used like any other, and has every rank do its share of each piece of work."""

    ranks = WORLD.size

    def __init__(self, before: State, data: Path | None, threads: int | None) -> None:
        settings = before.settings_for_fit({})
        settings.threads = settings.threads or threads
        super().__init__(before, settings, x=data)
        self.notes.append(f"sharing each batch of {self.run.batches.size:,} rows among {self.ranks} ranks")

    def outline(self) -> str:
        """A fingerprint of what the ranks must agree on, but for the inputs' values, which none reads in full."""
        train = self.dataset.train
        sizes = [len(split) for split in parts_of(self.dataset).values()]
        sample = {name: array[:: -(-len(array) // 16)] for name, array in feed(train).items()}
        facts = [self.state.spec.to_json(), self.dataset.preprocessing.to_json(), sizes]
        return model_file.fingerprint(facts, {**sample, "rows": train.row_numbers()})

    def everyone[T](self, method: Callable[..., T], *arguments: Any) -> list[T]:
        """What each rank's method gives."""
        with _ending_the_job():
            WORLD.bcast((method, arguments))
            return self.obey(method, arguments)

    def obey[T](self, method: Callable[..., T], arguments: tuple[Any, ...]) -> list[T]:
        # Handlers may have put back earlier weights, and unlike processors may have rounded differently.
        WORLD.Bcast(self.run.learner.weights.flat)
        return WORLD.gather(method(self, *arguments)) or []

    def _program(self, objective: Objective, learner: Learner, batches: Batches) -> Executable:
        if batches.size < self.ranks * batches.smallest:
            raise GraphcError(
                f"a batch of {batches.size:,} is too small for {self.ranks} ranks: "
                f"each needs at least {batches.smallest} of its rows\nhelp: raise `train.batch_size`"
            )
        state, settings, section = self.state, self.settings, self.settings.section
        first_row = to_int(placeholder("moment", _FIRST_ROW, (1,))).reshape(())
        programs = Programs(
            state.spec.network, learner.weights, self.dataset.preprocessing, state.class_weights, first_row
        )
        step = programs.objective(self.dataset.train, settings, training=True).shared_training(
            settings.optimizer, section.get("clip_norm"), section.get("clip_value")
        )
        # The optimizer's moments come first, so that a checkpoint holds what one process's would.
        own = {**learner.moments.shapes, _FIRST_ROW: (1,)}
        memory = Store(own | step.surveyed | step.sums)
        moments = Store(learner.moments.shapes, start_of=memory)
        moments.flat[:], learner.moments = learner.moments.flat, moments
        edges = [Store(shapes, start_of=memory).flat.size for shapes in (own, own | step.surveyed)]
        _, surveyed, sums = np.split(memory.flat, edges)

        most = -(-batches.size // self.ranks)
        self._gradients = Engine(step.gradients, learner.weights, memory, batch_size=most, threads=settings.threads)
        survey = Engine(step.survey, learner.weights, memory, batch_size=most, threads=settings.threads)
        self._passes = [(survey, surveyed)] * bool(step.surveyed) + [(self._gradients, sums)]
        self._update = Engine(step.update, learner.weights, memory, batch_size=1, threads=settings.threads)
        self._share = Share(batches, WORLD.rank, self.ranks, self._gradients.rows_of)
        memory[_FIRST_ROW][:] = self._share.start
        return _Leader(self, self._gradients)

    def take_steps(self, first_step: int, rates: NDArray[np.float32]) -> Result | None:
        """None if no step had a row for this rank."""
        WORLD.Bcast(self.run.learner.moments.flat)
        data, results = self.run.data, []
        update = self._update.job(_NO_DATA, _ONE_STEP)
        for number, step in enumerate(range(first_step, first_step + len(rates))):
            rate, batches = rates[number : number + 1], self._share.batches_at(step)
            for engine, sums in self._passes:
                if batches:
                    result = engine.train(data, batches, step, rate)
                else:
                    sums.fill(0)
                WORLD.Allreduce(MPI.IN_PLACE, sums)
            if batches:
                results.append(result)
            update.train(step, rate)
        return combine(results) if results else None

    def _evaluator(self, split: DataSplit) -> Callable[[], Scores | None]:
        part = next(name for name, known in parts_of(self.dataset).items() if known is split)
        score = self.state.programs.objective(split, self.settings).scorer(
            feed(split), split.rows, self.run.learner.weights
        )

        def evaluate() -> Scores | None:
            result = _joined(self.everyone(SharedTraining._evaluate, part))
            return score(result) if result.finite else None

        return evaluate

    def _evaluate(self, part: str) -> Result | None:
        split = parts_of(self.dataset)[part]
        rows = np.array_split(split.row_numbers(), self.ranks)[WORLD.rank]
        return self.state.programs.evaluation(split, self.settings).run(feed(split), rows) if len(rows) else None

    def _digests(self) -> list[str]:
        return list(chain.from_iterable(self.everyone(SharedTraining._own_digests)))

    def _own_digests(self) -> list[str]:
        return digests(self.dataset, np.array_split(STRETCHES, self.ranks)[WORLD.rank].tolist())


_NO_DATA: Arrays = {"nothing": np.zeros((1, 1), np.float32)}
_ONE_STEP = Batches(np.zeros(1, np.int32), 1, shuffle=False)


def _joined(shares: list[Result | None]) -> Result:
    return combine([result for result in shares if result])


class _Leader:
    """The program as rank 0's loop sees it. A loss that is not finite is reported when all the steps are over."""

    def __init__(self, training: SharedTraining, engine: Engine) -> None:
        self.training, self.run, self.rows_of = training, engine.run, engine.rows_of

    def train(self, data: Arrays, batches: Batches, first_step: int, rates: NDArray[np.float32]) -> Result:
        shares = self.training.everyone(SharedTraining.take_steps, first_step, rates)
        return replace(_joined(shares), steps=len(rates))
