"""Data-parallel training over MPI.

Rank 0 runs the usual loop with all its handlers, and the other ranks do as it says. So whatever depends on a clock, a
score or a file is decided once, and the ranks cannot fall out of step.
"""

import signal
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc.engine import Engine
from graphc.extras import needs_extra
from graphc.fitting.fingerprints import PIECES, data_fingerprints
from graphc.fitting.training import Training
from graphc.programs import Programs, feed
from graphc.state.data_shapes import parts_of
from graphc.terminal import complain
from graphc_compiler.ir import placeholder
from graphc_compiler.ir.elementwise import to_int
from graphc_compiler.objective.averaging import averaging
from graphc_runtime.data import DataSplit
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.batches import Batches, Result, combine
from graphc_runtime.execution.store import Store
from graphc_runtime.storage import model_file
from graphc_runtime.system.cores import allowed_cores, share_of_cores
from graphc_runtime.trainer.loop import Scores
from graphc_runtime.trainer.shards import Shard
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
def distributed_training(plan: Callable[[int | None], Training]) -> Iterator[DistributedTraining | None]:
    """Gives rank 0 the training. Any other rank serves rank 0's requests until it is done, and then gets None.

    Each rank calls `plan` with the number of threads that it should use, or None for no limit.
    """
    if WORLD.rank:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # rank 0 saves the run, and then dismisses the others
        warnings.simplefilter("ignore")
    with _aborting_on_failure():
        threads = _threads()
        try:
            training = DistributedTraining(plan(threads))
            report: tuple[str | None, str | None] = None, training.fingerprint()
        except GraphcError as error:
            report = str(error), None
        errors, fingerprints = zip(*WORLD.allgather(report), strict=True)
    if any(errors) or len(set(fingerprints)) > 1:
        if not WORLD.rank:
            raise GraphcError(_disagreement(errors, fingerprints))
        yield None
    elif WORLD.rank:
        with _aborting_on_failure():
            while request := WORLD.bcast(None):
                training.call_and_gather(*request)
        yield None
    else:
        try:
            yield training
        finally:
            WORLD.bcast(None)


def _disagreement(errors: tuple[str | None, ...], fingerprints: tuple[str | None, ...]) -> str:
    for rank, error in enumerate(errors):
        if error:
            return f"on rank {rank}: {error}" if rank else error
    rank = next(rank for rank, fingerprint in enumerate(fingerprints) if fingerprint != fingerprints[0])
    return f"rank {rank} has another spec or other data than rank 0; every rank needs the same files"


@contextmanager
def _aborting_on_failure() -> Iterator[None]:
    """Goes around work that other ranks wait for. If this rank failed alone, they would wait for ever."""
    try:
        yield
    except KeyboardInterrupt:
        _abort(130)
    except (GraphcError, OSError, MemoryError) as error:
        complain("error", f"on rank {WORLD.rank}: {error}")
        _abort(1)
    except BaseException:
        traceback.print_exc()
        _abort(1)


def _abort(status: int) -> None:
    time.sleep(0.2)  # the launcher drops any output that it has not forwarded when the job is aborted
    WORLD.Abort(status)


def _threads() -> int | None:
    """Ranks on one machine divide the cores that they have in common. A launcher may have given each its own."""
    own = allowed_cores()
    neighbours = WORLD.Split_type(MPI.COMM_TYPE_SHARED).allgather(own)
    return share_of_cores(own, neighbours) if len(neighbours) > 1 else None


class DistributedTraining(Training):
    """Each rank has one. Rank 0's is used like any Training, and has every rank do its shard of each piece of work."""

    def __init__(self, local: Training) -> None:
        """`local` is the plan for one process. Its step is replaced by programs for gradients and for the update."""
        state, run, config, batches = local.state, local.run, local.state.config, local.run.batches
        if config.device != "cpu":
            raise GraphcError(
                f"`--distributed` shares batches among processors, but `train.device` is `{config.device}`\n"
                "help: leave it out, since XLA itself shares each batch among all of a machine's GPUs"
            )
        if state.members:
            raise GraphcError("`--distributed` trains one model, not an ensemble\nhelp: add `--set train.members=1`")
        if batches.size < WORLD.size * batches.smallest:
            raise GraphcError(
                f"a batch of {batches.size:,} is too small for {WORLD.size} ranks: "
                f"each needs at least {batches.smallest} of its rows\nhelp: raise `train.batch_size`"
            )
        first_row = to_int(placeholder("moment", _FIRST_ROW, (1,))).reshape(())
        programs = Programs(
            state.spec.network, run.weights, local.dataset.preprocessing, state.class_weights, config, first_row
        )
        step = programs.objective(local.dataset.train, training=True).data_parallel_training(
            config.optimizer, config.section.get("clip_norm"), config.section.get("clip_value")
        )
        if config.averages:
            weights = programs.objective(local.dataset.train, training=True).trace.weights
            parts = {name: averaging(getattr(step, name), weights) for name in ("gradients", "update", "penalty_pass")}
            step = replace(step, **parts)  # type: ignore[arg-type]
        # The optimizer's moments come first, so that a checkpoint holds what one process's would.
        own = {**run.optimizer.moments.shapes, _FIRST_ROW: (1,)}
        memory = Store(own | step.penalty_sums | step.sums)
        optimizer = replace(run.optimizer, moments=Store(run.optimizer.moments.shapes, start_of=memory))
        optimizer.moments.flat[:] = run.optimizer.moments.flat
        edges = [Store(shapes, start_of=memory).flat.size for shapes in (own, own | step.penalty_sums)]
        _, surveyed, sums = np.split(memory.flat, edges)

        engine = partial(Engine, weights=run.weights, moments=memory, threads=config.threads)
        survey, gradients = (
            engine(f, batch_size=-(-batches.size // WORLD.size)) for f in (step.penalty_pass, step.gradients)
        )
        self._passes = [(survey, surveyed)] * bool(step.penalty_sums) + [(gradients, sums)]
        """The programs that run on a shard, each with the sums that are then added up over the ranks."""
        self._update = engine(step.update, batch_size=1)
        self._shard = Shard(batches, WORLD.rank, WORLD.size, gradients.order_of)
        memory[_FIRST_ROW][:] = self._shard.start
        state = replace(state, optimizer=optimizer, compiled=state.programs)
        run = replace(run, program=_DistributedStep(self, gradients), optimizer=optimizer)
        super().__init__(state, local.data, run, is_first=local.is_first)

    def fingerprint(self) -> str:
        """A hash of what the ranks must agree on. It only samples the inputs, which no rank reads in full."""
        train = self.dataset.train
        sizes = [len(split) for split in parts_of(self.dataset).values()]
        sample = {name: array[:: -(-len(array) // 16)] for name, array in feed(train).items()}
        facts = [self.state.spec.to_json(), self.dataset.preprocessing.to_json(), sizes]
        return model_file.fingerprint(facts, {**sample, "rows": train.row_numbers()})

    def on_all_ranks[T](self, method: Callable[..., T], *arguments: Any) -> list[T]:
        """Called on rank 0, it has every rank call the method, and gives their results."""
        with _aborting_on_failure():
            WORLD.bcast((method, arguments))
            return self.call_and_gather(method, arguments)

    def call_and_gather[T](self, method: Callable[..., T], arguments: tuple[Any, ...]) -> list[T]:
        # Handlers may have restored earlier weights, and different processors may have rounded differently.
        WORLD.Bcast(self.run.weights.flat)
        return WORLD.gather(method(self, *arguments)) or []

    def take_steps(self, first_step: int, rates: NDArray[np.float32]) -> Result | None:
        """This rank's part of the steps. None if no step had a row for it."""
        WORLD.Bcast(self.run.optimizer.moments.flat)
        data, results = self.run.data, []
        update = self._update.job(_NO_DATA, _ONE_STEP)
        for number, step in enumerate(range(first_step, first_step + len(rates))):
            rate, batches = rates[number : number + 1], self._shard.batches_at(step)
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

    def _preamble(self) -> list[str]:
        return [*super()._preamble(), f"sharing each batch of {self.run.batches.size:,} rows among {WORLD.size} ranks"]

    def _evaluator(self, split: DataSplit) -> Callable[[], Scores | None]:
        part = next(name for name, known in parts_of(self.dataset).items() if known is split)
        score = self.state.programs.objective(split).scorer(feed(split), split.rows, self.run.weights)

        def evaluate() -> Scores | None:
            result = _combined(self.on_all_ranks(DistributedTraining._evaluate, part))
            return score(result) if result.finite else None

        return evaluate

    def _evaluate(self, part: str) -> Result | None:
        split = parts_of(self.dataset)[part]
        rows = np.array_split(split.row_numbers(), WORLD.size)[WORLD.rank]
        return self.state.programs.evaluation(split).run(feed(split), rows) if len(rows) else None

    def _data_fingerprints(self) -> list[str]:
        return list(chain.from_iterable(self.on_all_ranks(DistributedTraining._own_data_fingerprints)))

    def _own_data_fingerprints(self) -> list[str]:
        return data_fingerprints(self.dataset, np.array_split(PIECES, WORLD.size)[WORLD.rank].tolist())


_NO_DATA: Arrays = {"nothing": np.zeros((1, 1), np.float32)}
_ONE_STEP = Batches(np.zeros(1, np.int32), 1, shuffle=False)


def _combined(results: list[Result | None]) -> Result:
    return combine([result for result in results if result])


class _DistributedStep:
    """The Executable that rank 0's loop calls. It reports a loss that is not finite only after all the steps."""

    def __init__(self, training: DistributedTraining, engine: Engine) -> None:
        self.training, self.run, self.rows_of, self.resident = training, engine.run, engine.rows_of, engine.resident

    def train(self, data: Arrays, batches: Batches, first_step: int, rates: NDArray[np.float32]) -> Result:
        results = self.training.on_all_ranks(DistributedTraining.take_steps, first_step, rates)
        return replace(_combined(results), steps=len(rates))
