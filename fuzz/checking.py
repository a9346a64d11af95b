"""Plans a case, or compiles and runs it."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from typing import Literal
from unittest import mock

import numpy as np

from fuzz import paths
from fuzz.case import Case, Task
from fuzz.comparison import Inconclusive, Inputs, Mismatch, Results, compare, label_of
from fuzz.subject import Subject
from graphc.engine import Engine
from graphc.xla import engine_for
from graphc_compiler import passes
from graphc_compiler.backend import Compilation
from graphc_compiler.ir.leaves import Role
from graphc_runtime.errors import InternalError
from graphc_runtime.execution.batches import Batches, Executable, Result
from graphc_runtime.execution.program import Feed, Program
from graphc_runtime.execution.store import Store
from graphc_runtime.typing import Array

THREADS = (2, 3, 16)
MANY_THREADS = 64
"""This many get a plan of their own. They are slow on a small machine, so only one case in four runs on them."""
_RATE = 0.05


@dataclass
class Outcome:
    verdict: Literal["passed", "inconclusive", "failed"] = "passed"
    reason: str = ""
    reached: set[str] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)


def check(case: Case, *, run: bool, xla: bool = False) -> Outcome:
    """With `xla`, each step that is compared also runs there, from the same weights."""
    outcome = Outcome()
    try:
        # Generated code asks the environment for its vectors.
        with (
            mock.patch.dict(os.environ, GRAPHC_VECTORS=case.vectors),
            mock.patch.object(passes, "verify_each_pass", True),
            paths.watching_rewrites(outcome.reached),
        ):
            subject = Subject(case)
            outcome.reached |= paths.in_case(case)
            for task in case.tasks:
                trial = _Trial(subject, task, outcome, xla)
                (trial.run if run else trial.plan)()
    except Inconclusive as reason:
        outcome.verdict, outcome.reason = "inconclusive", str(reason)
    except Exception as error:
        cause = error.__cause__ if isinstance(error, InternalError) else error
        outcome.verdict, outcome.reason = "failed", f"{type(cause).__name__}: {cause}"
    return outcome


class _Trial:
    """One task of a case."""

    def __init__(self, subject: Subject, task: Task, outcome: Outcome, xla: bool) -> None:
        self.subject, self.task, self.outcome = subject, task, outcome
        self.function, self._moments = subject.function(task)
        moments = Store({name: moment.shape for name, moment in self._moments.items()})
        self.stores: dict[Role, Store] = {"weight": subject.weights, "moment": moments}
        self._programs: dict[str, Program] = {}
        self._xla = engine_for("xla")(self.function, *self.stores.values()) if xla else None
        case = subject.case
        self.size = case.rows_to_predict if task == "predict" else case.rows
        self.is_batched = task == "train" and case.train["batch_size"] != "full"
        # One whole batch and a shorter one, so that three steps see both and a second shuffle.
        self.rows = self.size + max(case.seed % (self.size + 1), min(self.size, 2)) * self.is_batched

    def plan(self) -> None:
        engine = _Engine(self, MANY_THREADS if self.subject.case.seed % 2 else 1)
        feeds = {
            name: Feed(array.dtype.name, sparse=self.subject.case.data != "dense" and array.size >= 64)
            for name, array in self.subject.data(1).items()
        }
        compilation = engine.compilation(feeds, engine.capacity(self.size, self.rows))
        assert compilation.source.text  # which verifies the plan, and writes it out
        self.outcome.reached |= paths.in_plan(compilation.plan)

    def run(self) -> None:
        data = self.subject.data(self.rows)
        steps = self._train if self.task == "train" else self._evaluate
        first = steps(_Engine(self, 1), data, is_compared=True)
        teams = THREADS if self.subject.case.seed % 4 else (*THREADS, MANY_THREADS)
        for threads in teams if any(program.parallel for program in self._programs.values()) else ():
            self.outcome.counts["runs on several threads"] += 1
            self.outcome.counts[f"runs on {MANY_THREADS} threads"] += threads == MANY_THREADS
            for label, array in steps(_Engine(self, threads), data, is_compared=False).items():
                if not np.array_equal(array, first[label], equal_nan=True):
                    raise Mismatch(f"{label} of {self.task} changes with {threads} threads")

    def _evaluate(self, engine: Engine, data: Results, *, is_compared: bool) -> Results:
        self._poison(partial(engine.run, data))
        results = self._results(engine.run(data))
        if is_compared:
            on_xla = self._on_xla(lambda xla: xla.run(data))
            self._compare({"data": data, "weight": self.subject.weights}, {"native code": results, **on_xla})
        return results

    def _train(self, engine: Engine, data: Results, *, is_compared: bool) -> Results:
        """Each step is compared from where machine code left the weights, so that rounding does not build up."""
        batches = Batches(np.arange(self.rows, dtype=np.int32), self.size, seed=self.subject.case.seed % 2**31)
        steps, rate = range(1, 4 if self.is_batched else 3), np.full(1, _RATE, np.float32)
        self._poison(partial(engine.train, data, batches, 0, rate))
        if not is_compared:
            engine.train(data, batches, steps.start, rate.repeat(len(steps)))
        for step in steps if is_compared else ():
            inputs: dict[Role, Mapping[str, Array | float]] = {
                role: {name: array.copy() for name, array in store.items()} for role, store in self.stores.items()
            }
            inputs["data"] = {name: array[engine.rows_of(batches, step)] for name, array in data.items()}
            inputs["scalar"] = {"rate": _RATE, "step": step, "seed": batches.seed}
            on_xla = self._on_xla(methodcaller("train", data, batches, step, rate))
            self._compare(inputs, {"native code": self._results(engine.train(data, batches, step, rate)), **on_xla})
        return {role: store.flat.copy() for role, store in self.stores.items()}

    def _on_xla(self, step: Callable[[Executable], Result]) -> dict[str, Results]:
        """It leaves the stores and the cache as they were."""
        if self._xla is None:
            return {}
        before = [store.flat.copy() for store in self.stores.values()]
        with mock.patch("graphc.xla.compiling.cached", lambda key, build: build()):
            results = {label: array.copy() for label, array in self._results(step(self._xla)).items()}
        for store, values in zip(self.stores.values(), before, strict=True):
            store.flat[:] = values
        self.outcome.counts["comparisons with XLA"] += 1
        return {"XLA": results}

    def _poison(self, step: Callable[[], Result]) -> None:
        """A step on weights of NaN leaves NaN all over the scratch memory, where it must do no harm."""
        self.subject.weights.flat[:] = np.nan
        step()
        self.subject.weights.flat[:] = 0
        for name, array in self.subject.initial_weights.items():
            self.subject.weights[name][...] = array
        for name, moment in self._moments.items():
            self.stores["moment"][name][...] = moment.initial

    def _results(self, result: Result) -> Results:
        stored = {f"{role} {name}": array for role, store in self.stores.items() for name, array in store.items()}
        return (
            {f"output {name}": array for name, array in result.outputs.items()}
            | {f"total {name}": array for name, array in result.totals.items()}
            | {label: stored[label] for label in map(label_of, self.function.updates)}
        )

    def _compare(self, inputs: Inputs, results: Mapping[str, Results]) -> None:
        self.outcome.counts["comparisons"] += 1
        try:
            self.outcome.counts["comparisons that needed the noisy runs"] += compare(self.function, inputs, results)
        except Mismatch as mismatch:
            raise Mismatch(f"in {self.task}, {mismatch}") from None

    def program(self, compilation: Compilation) -> Program:
        if compilation.fingerprint not in self._programs:
            self._programs[compilation.fingerprint] = compilation.build()
            self.outcome.reached |= paths.in_plan(compilation.plan)
        return self._programs[compilation.fingerprint]


class _Engine(Engine):
    """Shares compiled programs with the trial's other engines, and leaves the cache alone."""

    def __init__(self, trial: _Trial, threads: int) -> None:
        super().__init__(trial.function, *trial.stores.values(), threads=threads, target=trial.subject.case.target)
        self._trial = trial

    def program(self, compilation: Compilation) -> Program:
        return self._trial.program(compilation)
